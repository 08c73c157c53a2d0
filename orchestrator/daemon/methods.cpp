#include "orchestrator/daemon/methods.hpp"

#include <sys/utsname.h>

#include "orchestrator/engine/summary.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/kernel.hpp"

namespace cordon::daemon {
namespace {

using rpc::Code;
using rpc::Fault;

Json count(uint64_t number) {
    return Json::integer(static_cast<int64_t>(number));
}

Json age(Clock::time_point since) {
    return Json::integer((Clock::now() - since) / std::chrono::milliseconds(1));
}

Task<Json> check(Call* call) {
    call->params.root().only({"argv", "cwd", "policy", "settings", "tool", "sandbox", "env"});
    const std::vector<std::string> argv = read_argv(*call);
    const std::shared_ptr<KeptSandbox> kept = read_sandbox(*call);
    Blueprint blueprint = read_blueprint(*call, kept.get(), nullptr);
    Engine* engine = &call->daemon->engine;
    Policy policy;
    if (kept) {
        policy = kept->sandbox->policy();
        blueprint.caller = kept->sandbox->blueprint().caller;
    } else {
        policy = co_await resolve_only(engine, &blueprint, call->client->presence);
    }
    const CommandVerdict verdict = co_await judge(engine, argv, &policy, &blueprint.caller);
    co_return to_json(verdict);
}

Task<Json> answer(Call* call) {
    const Field params = call->params.root();
    params.only({"ask", "allow"});
    const uint64_t number = params.required("ask").integer(0, INT64_MAX);
    const bool allows = params.required("allow").boolean();
    call->params.verify();
    const auto found = call->client->questions.find(number);
    if (found == call->client->questions.end() || !found->second->is_open) {
        throw Fault(Code::not_found, "question ", number, " is not open; its time may have run out");
    }
    found->second->answer = allows;
    found->second->close();
    co_return Json::object();
}

Task<Json> list(Call* call) {
    call->params.root().only({});
    call->params.verify();
    Json sandboxes = Json::array();
    for (const auto& [id, kept] : call->daemon->sandboxes) {
        if (!kept->sandbox) continue;
        Json entry = Json::object();
        entry.set("sandbox", Json::bytes(id)).set("named", Json::boolean(!kept->owner));
        entry.set("cwd", Json::bytes(kept->sandbox->policy().workspace)).set("runs", count(kept->runs));
        entry.set("ageMs", age(kept->opened));
        entry.set("idleMs", kept->idle_limit ? Json::integer(kept->idle_limit->count()) : Json());
        add_host_rules(entry, kept->sandbox->policy().network);
        sandboxes.add(std::move(entry));
    }
    Json runs = Json::array();
    for (const auto& [number, run] : call->daemon->runs) {
        Json entry = Json::object();
        entry.set("run", count(number)).set("sandbox", run->kept ? Json::bytes(run->kept->id) : Json());
        entry.set("argv", Json::list(run->argv)).set("cwd", Json::bytes(run->folder));
        entry.set("callerPid", Json::integer(run->client->pid)).set("ageMs", age(run->began));
        runs.add(std::move(entry));
    }
    co_return Json::object().set("sandboxes", std::move(sandboxes)).set("runs", std::move(runs));
}

Json describe_kernel(const cgroup::Delegation* delegation) {
    utsname system{};
    ::uname(&system);

    return Json::object()
        .set("release", Json::bytes(system.release))
        .set("landlockAbi", Json::integer(usable_landlock_abi(highest_landlock_abi)))
        .set("seccomp", Json::boolean(platform::has_seccomp()))
        .set("cgroupControllers",
             delegation != nullptr ? Json::list(delegation->controllers()) : Json::array());
}

Task<Json> status(Call* call) {
    call->params.root().only({});
    call->params.verify();
    Daemon& daemon = *call->daemon;
    Json counters = Json::object();
    counters.set("connections", count(daemon.clients.size())).set("runs", count(daemon.runs.size()));
    counters.set("sandboxes", count(daemon.sandboxes.size())).set("runsStarted", count(daemon.runs_started));
    counters.set("runsRefused", count(daemon.runs_refused))
        .set("callersRefused", count(daemon.callers_refused));
    Json most = Json::object();
    most.set("messageBytes", count(rpc::message_limit)).set("connections", count(limits::connections));
    most.set("requestsInFlight", count(limits::requests_in_flight)).set("runs", count(limits::runs));
    most.set("sandboxes", count(limits::sandboxes));
    co_return Json::object()
        .set("version", Json::bytes(CORDON_VERSION))
        .set("pid", Json::integer(::getpid()))
        .set("uptimeMs", age(daemon.started))
        .set("surroundings", Json::bytes(rpc::surroundings()))
        .set("kernel", describe_kernel(daemon.engine.delegation()))
        .set("counters", std::move(counters))
        .set("limits", std::move(most));
}

struct Method {
    std::string_view name;
    Task<Json> (*perform)(Call*);
    bool may_wait;  // and so counts as in flight
};

constexpr std::array<Method, 11> methods{{
    {"run", run, true},
    {"write", write, true},
    {"signal", signal, false},
    {"cancel", cancel, false},
    {"open", open, true},
    {"update", update, true},
    {"close", close, false},
    {"check", check, true},
    {"answer", answer, false},
    {"list", list, false},
    {"status", status, false},
}};

}  // namespace

Task<Json> dispatch(Daemon* daemon, std::shared_ptr<Client> client, rpc::Request request) {
    const auto* method = std::ranges::find(methods, request.method, &Method::name);
    if (method == methods.end()) {
        std::vector<std::string_view> names;
        std::ranges::transform(methods, std::back_inserter(names), &Method::name);
        throw Fault(Code::no_such_method, "there is no method ", quote(request.method),
                    "; the methods are: ", join(names, ", "));
    }
    log::debug(concat("pid ", client->pid, " calls ", method->name));
    if (daemon->is_stopping || !client->is_here()) {
        throw Fault(Code::shutting_down, "cordond is shutting down");
    }
    if (method->may_wait && client->requests_in_flight >= limits::requests_in_flight) {
        throw Fault(Code::limit, "a connection can have ", limits::requests_in_flight, " requests in flight");
    }
    const Deferred no_longer_in_flight([&] { --client->requests_in_flight; });
    ++client->requests_in_flight;
    Call call{daemon, client, request.id.value_or(Json()), rpc::Params(request)};
    co_return co_await method->perform(&call);
}

}  // namespace cordon::daemon
