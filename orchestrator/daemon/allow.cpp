// The method about saved rules.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/workspace/saved_rules.hpp"

namespace cordon::daemon {

Task<Json> allow(Call* call) {
    if (call->client->needs_token)
        throw rpc::Fault(rpc::Code::bad_token, "saved rules are for the owner alone");
    const Field params = call->params.root();
    params.only({"cwd", "kind", "value", "global", "remove"});
    UserContext owner = call->daemon->self;
    owner.workspace = params.required("cwd").text();
    if (!owner.workspace.starts_with('/')) params["cwd"].reject("must be an absolute path");
    std::optional<RuleChange> wanted;
    if (params["kind"] || params["value"] || params["global"] || params["remove"]) {
        wanted = RuleChange{.value = params["value"].text(),
                            .is_global = params["global"].boolean(),
                            .removes = params["remove"].boolean()};
        wanted->kind = params.required("kind").choice(saved_kind_names);
    }
    auto work = [owner, wanted, requester = call->client->requester("rpc")] {
        UserContext caller = owner;
        const Location at = locate(owner.workspace);
        if (at.kind != FileKind::folder)
            throw BadPolicy(R"("cwd" )", quote(owner.workspace), " is not a folder");
        caller.workspace = at.path;
        if (wanted) change_saved_rules(*wanted, caller, find_workspace(caller, at.path), requester);
        return Json::object().set("rules", to_json(saved_rules(caller)));
    };
    call->params.verify();
    co_return co_await call->daemon->engine.compute(std::move(work));
}

}  // namespace cordon::daemon
