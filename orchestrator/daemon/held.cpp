// The methods about held changes.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/workspace/review.hpp"

namespace cordon::daemon {
namespace {

// Finding the workspace can block, so the result is called off the loop.
std::function<Selection()> read_selection(Call& call) {
    if (call.client->needs_token)
        throw rpc::Fault(rpc::Code::bad_token, "held changes are for the owner alone");
    const Field params = call.params.root();
    const std::string folder = params.required("cwd").text();
    if (!folder.starts_with('/')) params["cwd"].reject("must be an absolute path");
    std::vector<std::string> paths = params["paths"].texts();
    if (params["paths"] && paths.empty()) params["paths"].reject("is empty; leave it out to mean all");
    return [folder, chosen = std::move(paths), owner = call.daemon->self] {
        const Location at = locate(folder);
        if (at.kind != FileKind::folder) throw BadPolicy(R"("cwd" )", quote(folder), " is not a folder");
        return Selection{find_workspace(owner, at.path), at.path, chosen};
    };
}

Task<Json> decide(Call* call, std::string verb, std::function<Selection()> select,
                  std::function<Decided(const Selection&)> act) {
    call->params.verify();
    auto work = [verb, select, act, owner = call->daemon->self, requester = call->client->requester("rpc")] {
        const Selection selection = select();
        const Decided decided = act(selection);
        const Status recorded = audit_held(owner, requester, selection.folder, verb, decided.done);
        if (!recorded) log::notice(recorded.failure().message);
        Json left = Json::array();
        for (const auto& [path, why] : decided.left)
            left.add(Json::object().set("path", Json::bytes(path)).set("reason", Json::bytes(why)));
        return Json::object().set("done", Json::list(decided.done)).set("left", std::move(left));
    };
    co_return co_await call->daemon->engine.compute(std::move(work));
}

}  // namespace

Task<Json> review(Call* call) {
    call->params.root().only({"cwd", "paths"});
    auto work = [select = read_selection(*call)] {
        constexpr size_t most_text = size_t{8} << 20U;
        size_t length = 0;
        Json list = Json::array();
        for (const Waiting& each : cordon::review(select(), Looking::at_content)) {
            const std::string diff = join(each.diff, "\n");
            length += diff.size();
            if (length > most_text)
                throw BadPolicy("the changes have more than 8 MiB of text; name some paths");
            list.add(Json::object()
                         .set("path", Json::bytes(each.path))
                         .set("change", Json::bytes(each.change))
                         .set("tool", Json::bytes(each.tool))
                         .set("diff", Json::bytes(diff))
                         .set("obstacle", each.obstacle.empty() ? Json() : Json::bytes(each.obstacle)));
        }
        return Json::object().set("changes", std::move(list));
    };
    call->params.verify();
    co_return co_await call->daemon->engine.compute(std::move(work));
}

Task<Json> approve(Call* call) {
    call->params.root().only({"cwd", "paths"});
    return decide(call, "approve", read_selection(*call),
                  [](const Selection& selection) { return cordon::approve(selection, std::nullopt, true); });
}

Task<Json> discard(Call* call) {
    call->params.root().only({"cwd", "paths"});
    return decide(call, "discard", read_selection(*call), cordon::discard);
}

}  // namespace cordon::daemon
