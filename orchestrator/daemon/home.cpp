// The method about private homes.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/workspace/home/homes.hpp"

namespace cordon::daemon {

Task<Json> homes(Call* call) {
    if (call->client->needs_token)
        throw rpc::Fault(rpc::Code::bad_token, "private homes are for the owner alone");
    const Field params = call->params.root();
    params.only({"cwd", "all", "clear"});
    const std::string folder = params.required("cwd").text();
    if (!folder.starts_with('/')) params["cwd"].reject("must be an absolute path");
    auto work = [folder, owner = call->daemon->self,
                 act = params["clear"].boolean() ? home::clear : home::list,
                 scope = params["all"].boolean() ? home::Scope::all : home::Scope::this_workspace] {
        const Location at = locate(folder);
        if (at.kind != FileKind::folder) throw BadPolicy(R"("cwd" )", quote(folder), " is not a folder");
        return Json::object().set("homes", to_json(act(find_workspace(owner, at.path), scope)));
    };
    call->params.verify();
    co_return co_await call->daemon->engine.compute(std::move(work));
}

}  // namespace cordon::daemon
