#include "orchestrator/daemon/methods.hpp"

#include <sys/utsname.h>

#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/base/kernel.hpp"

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

Json token_id(const std::shared_ptr<Holder>& holder) {
    return holder ? Json::bytes(holder->token.id) : Json();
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
        blueprint.requester.user = kept->sandbox->blueprint().requester.user;
    } else {
        policy = co_await resolve_only(engine, &blueprint, call->client->presence);
    }
    const CommandVerdict verdict = co_await judge(engine, argv, &policy, &blueprint.requester.user);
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
    const Client& client = *call->client;
    Json sandboxes = Json::array();
    for (const auto& [id, kept] : call->daemon->sandboxes) {
        if (!kept->sandbox || !client.may_see(kept->holder)) continue;
        Json entry = Json::object();
        entry.set("sandbox", Json::bytes(kept->name_for(client))).set("named", Json::boolean(!kept->owner));
        entry.set("cwd", Json::bytes(kept->sandbox->policy().workspace)).set("runs", count(kept->runs));
        entry.set("ageMs", age(kept->opened));
        entry.set("idleMs", kept->idle_limit ? Json::integer(kept->idle_limit->count()) : Json());
        entry.set("tokenId", token_id(kept->holder));
        add_host_rules(entry, kept->sandbox->policy().network);
        sandboxes.add(std::move(entry));
    }
    Json runs = Json::array();
    for (const auto& [number, run] : call->daemon->runs) {
        if (!client.may_see(run->client->holder)) continue;
        Json entry = Json::object();
        entry.set("run", count(number))
            .set("sandbox", run->kept ? Json::bytes(run->kept->name_for(client)) : Json());
        entry.set("argv", Json::list(run->argv)).set("cwd", Json::bytes(run->folder));
        entry.set("callerPid", Json::integer(run->client->pid)).set("ageMs", age(run->began));
        entry.set("tokenId", token_id(run->client->holder));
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

// A holder's tell of nothing but its own.
Json counters_for(const Daemon& daemon, const Client& client) {
    const auto own = [&](const auto& all, const auto& holder_of) {
        return Json::integer(
            std::ranges::count_if(all, [&](const auto& each) { return client.may_see(holder_of(each)); }));
    };
    Json counters = Json::object();
    counters.set("connections", own(daemon.clients, [](const auto& each) { return each->holder; }))
        .set("runs", own(daemon.runs, [](const auto& each) { return each.second->client->holder; }))
        .set("sandboxes", own(daemon.sandboxes, [](const auto& each) { return each.second->holder; }));
    if (client.needs_token) return counters;
    return counters.set("runsStarted", count(daemon.runs_started))
        .set("runsRefused", count(daemon.runs_refused))
        .set("callersRefused", count(daemon.callers_refused));
}

Task<Json> status(Call* call) {
    call->params.root().only({});
    call->params.verify();
    Daemon& daemon = *call->daemon;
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
        .set("counters", counters_for(daemon, *call->client))
        .set("limits", std::move(most));
}

struct Method {
    std::string_view name;
    Task<Json> (*perform)(Call*);
    bool may_wait;  // and so counts as in flight
    bool is_rated;  // a holder can always steer and end what it has started
};

constexpr std::array<Method, 31> methods{{
    {"run", run, true, true},
    {"write", write, true, false},
    {"signal", signal, false, false},
    {"cancel", cancel, false, false},
    {"resize", resize, false, false},
    {"open", open, true, true},
    {"update", update, true, true},
    {"close", close, false, false},
    {"readFile", read_file, true, true},
    {"writeFile", write_file, true, true},
    {"listFiles", list_files, true, true},
    {"statFile", stat_file, true, true},
    {"removeFile", remove_file, true, true},
    {"check", check, true, true},
    {"answer", answer, false, false},
    {"list", list, false, true},
    {"status", status, false, true},
    {"review", review, true, true},
    {"approve", approve, true, true},
    {"discard", discard, true, true},
    {"history", history, true, true},
    {"diff", diff, true, true},
    {"undo", undo_steps, true, true},
    {"redo", redo_steps, true, true},
    {"checkpoint", checkpoint, true, true},
    {"home", homes, true, true},
    {"allow", allow, true, true},
    {"authenticate", authenticate, false, false},
    {"createToken", create_token, true, true},
    {"listTokens", list_tokens, false, true},
    {"revokeToken", revoke_token, true, true},
}};

Task<Json> perform_for_holder(const Method* method, Call* call) {
    const Client& client = *call->client;
    try {
        if (method->perform != authenticate) require_token(call->daemon, client);
        if (method->is_rated) charge_request(client);
        co_return co_await method->perform(call);
    } catch (const Fault& fault) {
        if (contains(std::array{Code::bad_token, Code::too_fast, Code::limit}, fault.code())) {
            audit_refusal(call->daemon, client, method->name, fault.what());
        }
        throw;
    } catch (const BadPolicy& mistake) {
        // A run has a line of its own.
        if (method->perform != run) audit_refusal(call->daemon, client, method->name, mistake.what());
        throw;
    }
}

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
    Call call{daemon, client, request.id.value_or(Json()), rpc::Params(request), request.require_room};
    if (client->needs_token) co_return co_await perform_for_holder(method, &call);
    co_return co_await method->perform(&call);
}

}  // namespace cordon::daemon
