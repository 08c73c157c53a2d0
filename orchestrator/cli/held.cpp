// cordon review, cordon approve and cordon discard.
#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/ask.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/output.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/workspace/review.hpp"

namespace cordon::cli {
namespace {

void show(const std::vector<Waiting>& all, const UserContext& caller) {
    // A question may follow, and must be about what is on the screen.
    Output output(caller, Output::Paging::never);
    for (const Waiting& each : all) {
        std::string text = &each == all.data() ? "" : "\n";
        const auto add = [&](Colour colour, const std::string& line) {
            text += output.paint(colour, line) + "\n";
        };
        add(Colour::bold, printable(concat(each.change, " ", each.path, " (", each.tool, " obeys it)")));
        if (!each.obstacle.empty()) add(Colour::yellow, printable("\\ cannot be approved: " + each.obstacle));
        for (const std::string& line : each.diff) add(colour_of_diff_line(line), line);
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
    require_owner(caller, "held changes are for their owner to review");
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
