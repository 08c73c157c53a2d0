#include "orchestrator/engine/sandbox.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include "orchestrator/audit/secret_uses.hpp"
#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/policy/commands/command_environment.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/network/resolve_network.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/spec/usual_limits.hpp"
#include "orchestrator/proxy/inspect/inspection.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/vault/vault.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr int most_attempts = 8;

void refuse_ways_out(const Command& command, const Policy& policy) {
    for (size_t i = 0; i < command.fds.size(); ++i) {
        const Fd& fd = command.fds[i];
        const int number = command.request.passed_fds[i];
        struct stat status{};
        // A path that starts there is walked on the host's mounts, past every mask.
        if (::fstat(fd.get(), &status) == 0 && S_ISDIR(status.st_mode)) {
            throw Failure(
                "descriptor ", number,
                " is a folder, which would lead out of the sandbox; use --allow-read or --allow-write");
        }
        if (S_ISSOCK(status.st_mode) && !policy.network.all_unix_sockets &&
            platform::family_of_socket(fd.get()) == AF_UNIX &&
            socket_option(fd.get(), SO_TYPE) == SOCK_DGRAM) {
            throw Failure(
                "descriptor ", number,
                " is a unix datagram socket, which could send to any other; pass a pipe or a stream");
        }
    }
}

template <typename Work>
auto blaming_the_policy(const Work& work) {
    try {
        return work();
    } catch (const Failure& failure) {
        throw BadPolicy(failure.what());
    }
}

// Makes the caller's workspace canonical too.
Task<PolicySpec> load_spec(Engine* engine, Blueprint* blueprint, Scope scope) {
    auto work = [load = blueprint->load, asking = blueprint->caller, audited_as = blueprint->audited_as] {
        // Only what exists can be hidden. Trouble with the log is reported when it is written.
        std::ignore = AuditLog::open(audited_as);
        const Location folder = locate(asking.workspace);
        if (folder.kind != FileKind::folder) {
            throw BadPolicy(R"("cwd" )", quote(asking.workspace), " is not a folder");
        }
        UserContext caller = asking;
        caller.workspace = folder.path;
        return std::pair(folder.path, blaming_the_policy([&] { return load(caller); }));
    };
    std::pair<std::string, PolicySpec> loaded = co_await engine->compute(std::move(work), std::move(scope));
    blueprint->caller.workspace = std::move(loaded.first);
    PolicySpec spec = std::move(loaded.second);
    spec.secret_files.insert(spec.secret_files.end(), engine->own_paths.begin(), engine->own_paths.end());
    if (blueprint->ask && !spec.tool.empty()) {
        throw BadPolicy(R"("ask" cannot go with "tool", which gets only what it was granted)");
    }
    spec.network.can_grow = blueprint->is_kept || blueprint->ask != nullptr;
    co_return spec;
}

Task<Policy> resolve_spec(Engine* engine, const PolicySpec& spec, const Blueprint& blueprint,
                          const Scope& scope) {
    auto work = [spec, caller = blueprint.caller, vet = blueprint.vet] {
        Policy policy = blaming_the_policy([&] { return resolve(spec, caller); });
        if (vet) vet(policy);
        return policy;
    };
    return engine->compute(std::move(work), scope);
}

Task<> linger(std::shared_ptr<Run> run) {
    co_await run->outlast_leftovers();
}

struct Prepared {
    Policy policy;
    SecretValues unlocked;
    std::shared_ptr<proxy::Inspection> inspection;
};

// Puts placeholders into the policy. The blueprint keeps what was unlocked, for another attempt.
Task<std::shared_ptr<proxy::Inspection>> prepare_secrets(Engine* engine, Blueprint* blueprint, Policy* policy,
                                                         Scope scope) {
    check_inspection_can_hold(policy->network, policy->backend);
    auto work = [start = Prepared{*policy, blueprint->secrets}, caller = blueprint->caller,
                 owner = blueprint->audited_as] {
        Prepared made = start;
        std::set<std::string> locked = vault_names(made.policy.network.secrets);
        std::erase_if(locked, [&](const std::string& name) { return made.unlocked.contains(name); });
        if (!locked.empty()) made.unlocked.merge(read_secrets(owner, locked, Prompting::never));
        made.inspection = proxy::prepare_inspection(made.policy, caller, owner, made.unlocked);
        made.inspection->record_use = SecretUses(owner);
        return made;
    };
    Prepared prepared = co_await engine->compute(std::move(work), std::move(scope));
    *policy = std::move(prepared.policy);
    blueprint->secrets = std::move(prepared.unlocked);
    co_return prepared.inspection;
}

}  // namespace

Task<Policy> resolve_only(Engine* engine, Blueprint* blueprint, Scope scope) {
    const PolicySpec spec = co_await load_spec(engine, blueprint, scope);
    co_return co_await resolve_spec(engine, spec, *blueprint, scope);
}

Task<std::shared_ptr<Sandbox>> Sandbox::open(Engine* engine, Blueprint blueprint, Scope scope) {
    PolicySpec spec = co_await load_spec(engine, &blueprint, scope);
    SandboxLimits limits{spec.limits, nullptr, spec.limits};
    if (const cgroup::Delegation* delegation =
            spec.limits.restrict_resources() ? engine->delegation() : nullptr) {
        limits.group = delegation->make_sandbox(limits.left_to_rlimits);
    }
    // Each is tried anew for each sandbox, since what refused it may have been mended.
    std::vector<std::string> causes;
    for (const BackendKind kind : backends_for(spec)) {
        spec.backend = kind;
        try {
            std::shared_ptr<Sandbox> sandbox = co_await open_with(engine, &blueprint, &spec, scope);
            sandbox->limits_ = std::move(limits);
            co_return sandbox;
        } catch (const Unavailable& cause) {
            causes.emplace_back(cause.what());
            blueprint.trace(concat("not ", name_of(backend_names, kind), ": ", cause.what()));
        }
    }
    throw Failure(join(causes, "; and "));
}

Task<std::shared_ptr<Sandbox>> Sandbox::open_with(Engine* engine, Blueprint* blueprint,
                                                  const PolicySpec* spec, Scope scope) {
    asio::io_context& loop = engine->loop();
    const std::unique_ptr<Backend> backend = make_backend(loop, *spec, blueprint->caller);
    for (int attempt = 1;; ++attempt) {
        Policy policy = co_await resolve_spec(engine, *spec, *blueprint, scope);
        std::shared_ptr<proxy::Inspection> inspection;
        if (needs_bundles(policy.network)) {
            inspection = co_await prepare_secrets(engine, blueprint, &policy, scope);
        }
        auto sandbox = std::make_shared<Sandbox>(*engine, *blueprint, *spec, std::move(policy));
        sandbox->inspection_ = inspection;
        try {
            sandbox->enclosure_ = co_await backend->open(&sandbox->policy_);
            if (Network::is_needed(sandbox->policy_)) {
                sandbox->network_ =
                    std::make_unique<Network>(loop, sandbox->policy_, sandbox->enclosure_, sandbox->audience_,
                                              blueprint->trace, blueprint->ask, inspection);
                co_await sandbox->network_->listen();
                if (sandbox->network_->say_where_it_listens(sandbox->policy_.network)) {
                    sandbox->policy_.environment =
                        co_await sandbox->environment_for(engine, &blueprint->caller);
                }
                if (sandbox->policy_.broker.guards) co_await sandbox->network_->serve_lookups();
            }
            co_return sandbox;
        } catch (const StalePolicy&) {
            if (attempt == most_attempts) throw;
        }
    }
}

Sandbox::Sandbox(Engine& engine, Blueprint blueprint, PolicySpec spec, Policy policy)
    : engine_(&engine),
      blueprint_(std::move(blueprint)),
      spec_(std::move(spec)),
      policy_(std::move(policy)),
      digest_(policy_digest(policy_)) {}

Task<Environment> Sandbox::environment_for(Engine* engine, const UserContext* caller) const {
    if (!blueprint_.vet) co_return command_environment(spec_, policy_, *caller);
    // A holder chooses both the patterns and the names, and so how long this takes.
    auto work = [spec = spec_, policy = policy_, who = *caller] {
        return command_environment(spec, policy, who);
    };
    co_return co_await engine->compute(std::move(work));
}

Task<std::shared_ptr<Run>> Sandbox::start(Command command, std::optional<std::chrono::milliseconds> timeout,
                                          std::shared_ptr<ViolationLog> log) {
    refuse_ways_out(command, policy_);
    if (inspection_) {
        for (std::string& entry : command.request.environment)
            replace_values(inspection_->credentials, entry);
    }
    auto run_limits = std::make_unique<RunLimits>(limits_, timeout);
    run_limits->impose(command.request, command.fds);
    if (!policy_.limits.processes) command.request.usual_most_processes = usual_limits().processes;
    for (const PathRule& folder : policy_.private_folders) {
        if (has_own_files(policy_) && names_writing(folder.access))
            command.request.private_folders.push_back(folder.path);
    }
    command.request.may_signal_other_runs = blueprint_.is_kept;
    audience_->join(log);
    if (network_) command.events.dial = network_->dialler();
    command.events.may_reach = [place = weak_from_this()](std::string asked, Fd answer) {
        const std::shared_ptr<Sandbox> sandbox = place.lock();
        if (sandbox)
            detach(sandbox->engine_->loop(), answer_may_reach(sandbox, std::move(asked), std::move(answer)));
    };
    command.events.denied = [place = weak_from_this(), own = std::weak_ptr(log)](
                                const control::Denial& denial, size_t count) {
        const std::shared_ptr<Sandbox> sandbox = place.lock();
        std::optional<Violation> violation = sandbox ? violation_for(denial, sandbox->policy_) : std::nullopt;
        if (!violation) return;
        violation->count = count;
        sandbox->blueprint_.trace(
            concat("denied: ", violation->kind, " ", violation->target, " (", violation->rule, ")"));
        // What a run has left behind is reported to the runs after it.
        if (const std::shared_ptr<ViolationLog> running = own.lock()) {
            return running->add(std::move(*violation));
        }
        sandbox->audience_->add(*violation);
    };
    std::unique_ptr<Process> process = co_await enclosure_->start(std::move(command));
    co_return std::make_shared<Run>(engine_->loop(), std::move(process), timeout, std::move(run_limits));
}

Task<> Sandbox::answer_may_reach(std::shared_ptr<Sandbox> sandbox, std::string place, Fd answer) {
    bool may = true;
    if (place.starts_with('/')) {
        // The sandbox has its own in that folder's place, and what the host has there is hidden.
        const auto holds_it = [&](const PathRule& folder) { return is_beneath(place, folder.path); };
        may = place == normal_path(place) && std::ranges::any_of(sandbox->policy_.private_folders, holds_it);
        auto is_absent = [place] {
            const Location at = locate(place);
            return at.kind == FileKind::missing && at.links.empty() && !exists(place + ".git");
        };
        if (may) may = co_await sandbox->engine_->compute(std::move(is_absent));
    } else if (sandbox->network_) {
        may = co_await sandbox->network_->may_reach(std::move(place));
    }
    std::ignore = control::send(answer.get(), may ? control::Type::ready : control::Type::failed);
}

void Sandbox::adopt_leftovers(const std::shared_ptr<Run>& run) {
    std::erase_if(finished_runs_, std::mem_fn(&std::weak_ptr<Run>::expired));
    finished_runs_.push_back(run);
    detach(engine_->loop(), linger(run));
}

Task<> Sandbox::set_host_rules(std::vector<HostRule> allowed, std::vector<HostRule> denied) {
    if (policy_.network.mode != NetworkMode::filtered) {
        throw BadPolicy("the sandbox's network is unrestricted, so it has no host rules");
    }
    NetworkPolicy changed = policy_.network;
    changed.allowed = std::move(allowed);
    changed.denied = std::move(denied);
    check_inspection_can_hold(changed, policy_.backend);
    NetworkPolicy trial = changed;
    // Their paths are resolved already.
    trial.secrets.clear();
    trial.tls = {};
    blaming_the_policy([&] { resolve_network(trial, blueprint_.caller); });
    co_await network_->set_rules(changed);
    policy_.network = std::move(changed);
    digest_ = policy_digest(policy_);
}

Task<> Sandbox::close(bool known_empty, std::chrono::seconds patience_with_peers) {
    std::vector<std::shared_ptr<Run>> runs;
    for (const std::weak_ptr<Run>& each : std::exchange(finished_runs_, {})) {
        if (std::shared_ptr<Run> run = each.lock()) runs.push_back(std::move(run));
    }
    // A holder's sandbox may be closing because its token was revoked.
    for (const std::shared_ptr<Run>& run : runs) run->wind_down(!blueprint_.vet);
    for (const std::shared_ptr<Run>& run : runs) co_await run->await_end_of_leftovers();
    if (!known_empty) co_await enclosure_->close();
    if (network_) co_await network_->drain(patience_with_peers);
    cut_connections();
}

void Sandbox::cut_connections() {
    if (network_) network_->cut_connections();
}

}  // namespace cordon
