// cordon review, cordon approve and cordon discard.
#include <fcntl.h>

#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/workspace/review.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon::cli {
namespace {

void print(std::string_view text) {
    or_throw(write_all(STDOUT_FILENO, text));
}

// The store is hidden there, so it would seem that nothing waits.
void require_owner(const UserContext& caller) {
    const Fd marker(::open(std::string(inside_marker).c_str(), O_RDONLY | O_CLOEXEC));
    if (marker || exists(std::string(helper_inside)) || holds_token(caller))
        throw Failure("held changes are for their owner to review, outside every sandbox and with no token");
}

void show(const std::vector<Waiting>& all, const UserContext& caller) {
    const bool has_colour =
        ::isatty(STDOUT_FILENO) != 0 && !caller.variable("NO_COLOR") && caller.variable("TERM") != "dumb";
    const auto in_colour = [&](std::string_view code, const std::string& line) {
        return has_colour && !code.empty() ? concat("\x1b[", code, "m", line, "\x1b[m\n") : line + "\n";
    };
    for (const Waiting& each : all) {
        std::string text = &each == all.data() ? "" : "\n";
        text += in_colour("1", printable(concat(each.change, " ", each.path, " (", each.tool, " obeys it)")));
        if (!each.obstacle.empty())
            text += in_colour("33", printable("\\ cannot be approved: " + each.obstacle));
        for (const std::string& line : each.diff) {
            constexpr std::array<std::string_view, 5> codes{"31", "32", "36", "33", ""};
            text += in_colour(codes.at(std::string_view("-+@\\ ").find(line.front())), line);
        }
        print(text);
    }
}

int finish(const Decided& decided, const std::string& verb, const UserContext& caller) {
    const Status recorded =
        audit_held(caller, describe_requester("cli", ::getpid()), caller.workspace, verb, decided.done);
    if (!recorded) log::notice(recorded.failure().message);
    const std::string done = verb == "approve" ? "approved" : "discarded";
    for (const std::string& path : decided.done) log::notice(concat(done, " ", path));
    for (const auto& [path, why] : decided.left) log::notice(concat("not ", done, ": ", path, ": ", why));
    if (decided.done.empty() && decided.left.empty()) log::notice("no change waits");
    return decided.left.empty() ? 0 : 1;
}

int approve_shown(const Selection& selection, bool agrees, const UserContext& caller) {
    if (!agrees && ::isatty(STDIN_FILENO) == 0)
        throw Failure("there is no terminal to ask on; look with `cordon review`, and then add --yes");
    const std::vector<Waiting> all = review(selection, Looking::before_approving);
    show(all, caller);
    if (!all.empty() && !agrees &&
        !user_agrees(all.size() == 1 ? "Approve this change?"
                                     : concat("Approve these ", all.size(), " changes?"))) {
        log::notice("nothing was approved");
        return 1;
    }
    Digests shown;
    for (const Waiting& each : all) shown[each.path] = each.digest;
    return finish(approve(selection, shown, agrees), "approve", caller);
}

}  // namespace

int execute(const HeldOptions& options, const UserContext& caller) {
    require_owner(caller);
    const Selection selection{find_workspace(caller, caller.workspace), caller.workspace, options.paths};
    if (options.action == HeldOptions::Action::discard) return finish(discard(selection), "discard", caller);
    if (options.action == HeldOptions::Action::approve)
        return approve_shown(selection, options.agrees, caller);
    const std::vector<Waiting> all =
        review(selection, options.as_json ? Looking::at_names : Looking::at_content);
    if (!options.as_json) {
        show(all, caller);
        if (all.empty()) log::notice("no change waits");
        return 0;
    }
    Json list = Json::array();
    for (const Waiting& each : all)
        list.add(Json::object().set("path", Json::bytes(each.path)).set("change", Json::bytes(each.change)));
    print(escaped_json(list) + "\n");
    return 0;
}

}  // namespace cordon::cli
