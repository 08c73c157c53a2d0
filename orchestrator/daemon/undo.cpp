// The methods about a workspace's history.
#include "orchestrator/daemon/methods.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/workspace/undo/show.hpp"

namespace cordon::daemon {
namespace {

using undo::History;

// An answer must fit in one message.
constexpr size_t most_paths = 1000;
constexpr size_t most_text = size_t{8} << 20U;

// What the work on a thread needs of the call.
struct Asked {
    std::string folder;
    UserContext owner;
    Json requester;

    Workspace workspace() {
        const Location at = locate(folder);
        if (at.kind != FileKind::folder) throw BadPolicy(R"("cwd" )", quote(folder), " is not a folder");
        owner.workspace = folder = at.path;
        return find_workspace(owner, folder);
    }

    void audit(std::vector<std::string> words) const {
        const Status recorded = audit_decision(owner, "undo", requester, std::move(words));
        if (!recorded) log::notice(recorded.failure().message);
    }
};

Task<Json> for_owner(Call* call, std::function<Json(Asked&)> act) {
    if (call->client->needs_token)
        throw rpc::Fault(rpc::Code::bad_token, "the history is for the owner alone");
    const Field cwd = call->params.root().required("cwd");
    const Asked asked{cwd.text(), call->daemon->self, call->client->requester("rpc")};
    if (!asked.folder.starts_with('/')) cwd.reject("must be an absolute path");
    call->params.verify();
    auto work = [asked, act] {
        Asked own = asked;
        return act(own);
    };
    co_return co_await call->daemon->engine.compute(std::move(work));
}

std::string read_step(const Field& step) {
    return step.is(Json::Kind::number) ? concat(step.integer(1, INT64_MAX)) : step.text();
}

Task<Json> reverse(Call* call, undo::Side side) {
    const Field params = call->params.root();
    const undo::Reversal wish{side,
                              read_step(params["step"]),
                              {},
                              params["paths"].texts(),
                              params["force"].boolean(),
                              params["dryRun"].boolean()};
    if (params["paths"] && wish.paths.empty()) params["paths"].reject("is empty; leave it out to mean all");
    return for_owner(call, [wish](Asked& asked) {
        const Workspace workspace = asked.workspace();
        undo::Reversal reversal = wish;
        reversal.folder = asked.folder;
        const undo::Reversed reversed = undo::reverse(workspace, reversal);
        if (reversed.is_done) asked.audit(undo::audit_words(reversed));
        return to_json(reversed, most_paths);
    });
}

}  // namespace

Task<Json> history(Call* call) {
    constexpr uint64_t most_steps = 100;
    const Field params = call->params.root();
    params.only({"cwd", "count", "before", "forget"});
    const uint64_t count = params["count"] ? params["count"].integer(1, most_steps) : 20;
    const uint64_t before = params["before"] ? params["before"].integer(1, INT64_MAX) : UINT64_MAX;
    return for_owner(call, [count, before, forgets = params["forget"].boolean()](Asked& asked) {
        const Workspace workspace = asked.workspace();
        if (forgets) undo::forget(workspace);
        if (forgets) asked.audit({"forget"});
        const History history(workspace, History::Purpose::looking);
        Json steps = Json::array();
        size_t length = 0;
        for (auto item = history.items().rbegin(); item != history.items().rend(); ++item) {
            if (item->summary.id < before && steps.items.size() < count && length < most_text / 2)
                length += to_text(steps.add(to_json(history, *item, most_paths)).items.back()).size();
        }
        return Json::object().set("steps", std::move(steps));
    });
}

Task<Json> diff(Call* call) {
    call->params.root().only({"cwd", "step"});
    return for_owner(call, [name = read_step(call->params.root()["step"])](Asked& asked) {
        const History history(asked.workspace(), History::Purpose::looking);
        const uint64_t id = undo::step_to_show(history, name);
        Json files = Json::array();
        size_t length = 0;
        const auto add = [&](const undo::FileDiff& each) {
            Json file = to_json(each);
            length += to_text(file).size();
            if (length <= most_text) files.add(std::move(file));
            return length <= most_text;
        };
        if (id != 0) undo::each_difference(history, id, add);
        return Json::object()
            .set("step", id != 0 ? Json::integer(static_cast<int64_t>(id)) : Json())
            .set("changes", std::move(files))
            .set("truncated", Json::boolean(length > most_text));
    });
}

Task<Json> undo_steps(Call* call) {
    call->params.root().only({"cwd", "step", "paths", "force", "dryRun"});
    return reverse(call, undo::Side::before);
}

Task<Json> redo_steps(Call* call) {
    call->params.root().only({"cwd", "force", "dryRun"});
    return reverse(call, undo::Side::after);
}

Task<Json> checkpoint(Call* call) {
    call->params.root().only({"cwd", "name"});
    return for_owner(call, [name = call->params.root()["name"].text()](Asked& asked) {
        return Json::object().set(
            "next", Json::integer(static_cast<int64_t>(undo::checkpoint(asked.workspace(), name))));
    });
}

}  // namespace cordon::daemon
