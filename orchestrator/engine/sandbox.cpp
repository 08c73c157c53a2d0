#include "orchestrator/engine/sandbox.hpp"

#include <sys/socket.h>
#include <sys/stat.h>

#include <boost/asio/post.hpp>

#include "orchestrator/audit/secret_uses.hpp"
#include "orchestrator/engine/policy_memory.hpp"
#include "orchestrator/policy/commands/command_environment.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/network/resolve_network.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/spec/usual_limits.hpp"
#include "orchestrator/proxy/inspect/inspection.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shortage.hpp"
#include "orchestrator/vault/vault.hpp"
#include "orchestrator/workspace/home/prepare.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

struct ResolvedForRun {
    home::Prepared home;
    Workspace workspace;
};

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

// A host that is saved later goes through the caller's proxy too. A mistake in that is told only then.
PolicySpec ready_for_more_hosts(PolicySpec spec, const UserContext& caller) {
    try {
        if (spec.takes_saved_rules && !spec.network.parents) spec.network.parents = ParentProxies::of(caller);
    } catch (const Failure&) {
        spec.network.parents.reset();
    }
    return spec;
}

// It reads files, and so is called off the loop.
std::function<PolicySpec(const UserContext&)> loader_for(const Engine& engine, const Blueprint& blueprint) {
    return [load = blueprint.load, own_paths = engine.own_paths, is_kept = blueprint.is_kept,
            asks = blueprint.ask || blueprint.ask_user](const UserContext& caller) {
        PolicySpec spec = blaming_the_policy(
            [&] { return ready_for_more_hosts(with_saved_rules(load(caller), caller), caller); });
        spec.secret_files.insert(spec.secret_files.end(), own_paths.begin(), own_paths.end());
        if (asks && !spec.tool.empty()) {
            throw BadPolicy(R"("ask" cannot go with "tool", which gets only what it was granted)");
        }
        spec.network.can_grow = is_kept || asks;
        return spec;
    };
}

// Makes the caller's workspace canonical too.
Task<PolicySpec> load_spec(Engine* engine, Blueprint* blueprint, Scope scope) {
    blueprint->saved_stamp = saved_rules_stamp(blueprint->requester.user);
    auto work = [load = loader_for(*engine, *blueprint), asking = blueprint->requester.user,
                 owner = blueprint->requester.owner] {
        // Only what exists can be hidden. Trouble with the log is reported when it is written.
        std::ignore = AuditLog::open(owner);
        const Location folder = locate(asking.workspace);
        if (folder.kind != FileKind::folder) {
            throw BadPolicy(R"("cwd" )", quote(asking.workspace), " is not a folder");
        }
        UserContext caller = asking;
        caller.workspace = folder.path;
        return std::pair(folder.path, load(caller));
    };
    std::pair<std::string, PolicySpec> loaded = co_await engine->compute(std::move(work), std::move(scope));
    blueprint->requester.user.workspace = std::move(loaded.first);
    co_return std::move(loaded.second);
}

Policy resolve_for(const Requester& requester, const PolicySpec& spec) {
    Policy policy = blaming_the_policy([&] { return resolve(spec, requester.user); });
    return requester.hold_to_token ? requester.hold_to_token(std::move(policy)) : policy;
}

// The others depend on the command line or the time, or have something of their own for each sandbox.
bool is_the_same_each_time(const PolicySpec& spec) {
    return spec.tool.empty() && !spec.runs_wasm && !spec.allows_signing && !spec.network.reads_requests() &&
           !spec.limits.restrict_resources();
}

bool may_be_remembered(const Engine& engine, const Blueprint& blueprint) {
    return engine.memory() != nullptr && !blueprint.request.empty() && !blueprint.is_kept &&
           !blueprint.requester.holds_token() && blueprint.secrets.empty();
}

std::function<SpecAndPolicy()> resolver_for(const Engine& engine, const Blueprint& blueprint) {
    return [load = loader_for(engine, blueprint), requester = blueprint.requester] {
        PolicySpec spec = load(requester.user);
        // Its files may have changed since the run.
        if (!is_the_same_each_time(spec)) throw Failure("it has changed");
        spec.backend = backends_for(spec).front();
        Policy policy = resolve_for(requester, spec);
        spec.deadline = {};
        return SpecAndPolicy{std::move(spec), std::move(policy)};
    };
}

// Without its private home a command has less, so lasting trouble there is no reason not to run it.
home::Prepared resolve_with_home(const Requester& requester, PolicySpec spec, const Policy* known) {
    Policy policy = known != nullptr ? *known : resolve_for(requester, spec);
    if (!policy.private_home.applies) return {std::move(policy)};
    try {
        const Json* token = requester.description.find("tokenId");
        ASSERT(token != nullptr || !requester.holds_token());
        return home::prepare(std::move(policy), requester.owner.trusted(),
                             token != nullptr ? token->text : "");
    } catch (const Failure& cause) {
        throw_if_shortage(cause.error());
        spec.discover.erase(Discovery::home);
        spec.notices.push_back(concat("there is no private home for this run: ", cause.what()));
        return {resolve_for(requester, spec)};
    }
}

// `known` is what `spec` resolves to, or null.
ResolvedForRun resolve_for_run(const Requester& requester, PolicySpec spec, const Policy* known) {
    home::Prepared prepared = resolve_with_home(requester, std::move(spec), known);
    const UserContext& owner = requester.owner.trusted();
    const std::string& start = prepared.policy.workspace;
    // The recorder says what is wrong, if anything is to change.
    Workspace workspace = prepared.policy.broker.mode.holds() || open_state_folder(owner)
                              ? find_workspace(owner, start)
                              : Workspace{start};
    return {std::move(prepared), std::move(workspace)};
}

Task<> linger(std::shared_ptr<Run> run) {
    co_await run->outlast_leftovers();
}

// The blueprint keeps what was unlocked, for another attempt.
Task<proxy::InspectedPolicy> prepare_secrets(Engine* engine, Blueprint* blueprint, Policy policy,
                                             Scope scope) {
    check_inspection_can_hold(policy.network, policy.backend);
    auto work = [plain = std::move(policy), known = blueprint->secrets, requester = blueprint->requester] {
        SecretValues unlocked = known;
        std::set<std::string> locked = vault_names(plain.network.secrets);
        std::erase_if(locked, [&](const std::string& name) { return unlocked.contains(name); });
        if (!locked.empty()) unlocked.merge(read_secrets(requester.owner, locked, Prompting::never));
        proxy::InspectedPolicy made =
            proxy::prepare_inspection(plain, requester.user, requester.owner, unlocked);
        made.inspection->record_use = SecretUses(requester.owner);
        return std::pair(std::move(made), std::move(unlocked));
    };
    std::pair<proxy::InspectedPolicy, SecretValues> prepared =
        co_await engine->compute(std::move(work), std::move(scope));
    blueprint->secrets = std::move(prepared.second);
    co_return std::move(prepared.first);
}

}  // namespace

Task<Policy> resolve_only(Engine* engine, Blueprint* blueprint, Scope scope) {
    const PolicySpec loaded = co_await load_spec(engine, blueprint, scope);
    auto work = [spec = loaded, requester = blueprint->requester] { return resolve_for(requester, spec); };
    co_return co_await engine->compute(std::move(work), scope);
}

Task<std::shared_ptr<Sandbox>> Sandbox::open(Engine* engine, Blueprint blueprint, Scope scope) {
    ASSERT(blueprint.requester.holds_token() == static_cast<bool>(blueprint.requester.hold_to_token));
    const std::shared_ptr<Sandbox> as_before = co_await open_as_remembered(engine, &blueprint, scope);
    if (as_before) co_return as_before;
    PolicySpec spec = co_await load_spec(engine, &blueprint, scope);
    SandboxLimits limits{spec.limits, nullptr, spec.limits};
    if (const cgroup::Delegation* delegation =
            spec.limits.restrict_resources() ? engine->delegation() : nullptr) {
        limits.group = delegation->make_sandbox(limits.left_to_rlimits);
    }
    std::unique_ptr<SigningFilter> signing;
    if (spec.allows_signing) {
        signing = std::make_unique<SigningFilter>(*engine, blueprint.requester);
        spec.signing_socket = signing->path();
    }
    // Each is tried anew for each sandbox, since what refused it may have been mended.
    std::vector<std::string> causes;
    for (const BackendKind kind : backends_for(spec)) {
        spec.backend = kind;
        try {
            std::shared_ptr<Sandbox> sandbox = co_await open_with(engine, &blueprint, &spec, scope);
            sandbox->is_worth_remembering_ =
                causes.empty() && may_be_remembered(*engine, blueprint) && is_the_same_each_time(spec);
            sandbox->limits_ = std::move(limits);
            if (signing) signing->serve(sandbox->policy(), sandbox->audience_);
            sandbox->signing_ = std::move(signing);
            co_return sandbox;
        } catch (const Unavailable& cause) {
            causes.emplace_back(cause.what());
            blueprint.trace(concat("not ", name_of(backend_names, kind), ": ", cause.what()));
        }
    }
    throw Failure(join(causes, "; and "));
}

Task<std::shared_ptr<Sandbox>> Sandbox::open_as_remembered(Engine* engine, Blueprint* blueprint,
                                                           Scope scope) {
    const std::shared_ptr<RememberedPolicy> remembered =
        may_be_remembered(*engine, *blueprint) ? engine->memory()->find(blueprint->request) : nullptr;
    if (!remembered) co_return nullptr;
    blueprint->saved_stamp = saved_rules_stamp(blueprint->requester.user);
    auto work = [remembered, requester = blueprint->requester]() mutable -> std::optional<ResolvedForRun> {
        const SpecAndPolicy& known = remembered->resolved;
        requester.user.workspace = locate(requester.user.workspace).path;
        if (requester.user.workspace != known.policy.workspace || !remembered->is_unchanged()) return {};
        remembered->was_used = true;
        return resolve_for_run(requester, known.spec, &known.policy);
    };
    std::optional<ResolvedForRun> found = co_await engine->compute(std::move(work), scope);
    if (!found) co_return nullptr;
    const PolicySpec& spec = remembered->resolved.spec;
    blueprint->requester.user.workspace = found->home.policy.workspace;
    blueprint->trace("nothing has changed since the policy was last resolved");
    std::shared_ptr<Sandbox> sandbox;
    try {
        sandbox = co_await open_with(engine, blueprint, &spec, scope, &*found);
    } catch (const StalePolicy&) {
        co_return nullptr;
    } catch (const Unavailable&) {
        co_return nullptr;
    }
    sandbox->limits_ = {spec.limits, nullptr, spec.limits};
    sandbox->is_worth_remembering_ = true;
    co_return sandbox;
}

Task<std::shared_ptr<Sandbox>> Sandbox::open_with(Engine* engine, Blueprint* blueprint,
                                                  const PolicySpec* spec, Scope scope,
                                                  ResolvedForRun* known) {
    asio::io_context& loop = engine->loop();
    const std::unique_ptr<Backend> backend = make_backend(loop, *spec, blueprint->requester.user);
    for (int attempt = 1;; ++attempt) {
        const auto began = std::chrono::steady_clock::now();
        ResolvedForRun found;
        if (known != nullptr) {
            found = std::move(*known);
        } else {
            auto work = [wanted = *spec, requester = blueprint->requester]() mutable {
                return resolve_for_run(requester, std::move(wanted), nullptr);
            };
            found = co_await engine->compute(std::move(work), scope);
        }
        home::Prepared& prepared = found.home;
        const auto took = std::chrono::steady_clock::now() - began;
        proxy::InspectedPolicy resolved;
        resolved.policy = std::move(prepared.policy);
        if (needs_bundles(resolved.policy.network)) {
            resolved = co_await prepare_secrets(engine, blueprint, std::move(resolved.policy), scope);
        }
        auto sandbox = std::make_shared<Sandbox>(*engine, *blueprint, *spec, std::move(resolved.policy));
        sandbox->resolving_took_ = took;
        sandbox->home_in_use_ = std::move(prepared.in_use);
        sandbox->inspection_ = std::move(resolved.inspection);
        try {
            sandbox->enclosure_ = co_await backend->open(sandbox->opened_with_.get());
            if (Network::is_needed(sandbox->policy())) co_await sandbox->open_network();
            sandbox->enter_workspace(std::move(found.workspace));
            co_return sandbox;
        } catch (const StalePolicy&) {
            if (attempt == most_attempts || known != nullptr) throw;
        }
    }
}

Sandbox::Sandbox(Engine& engine, Blueprint blueprint, PolicySpec spec, Policy policy)
    : engine_(&engine),
      next_look_(engine.loop()),
      blueprint_(std::move(blueprint)),
      spec_(std::move(spec)),
      opened_with_(std::make_shared<const Policy>(std::move(policy))),
      policy_(opened_with_),
      digested_(policy_),
      explainer_(std::make_shared<Explainer>(engine, audience_, blueprint_.trace)) {}

Task<> Sandbox::open_network() {
    network_ = std::make_unique<Network>(engine_->loop(), policy_, enclosure_, audience_, blueprint_.trace,
                                         more_hosts(), inspection_);
    co_await network_->listen();
    if (const std::optional<ProxiesOnHost>& proxies = network_->proxies_on_host()) {
        Policy told = *policy_;
        told.network.http_port = proxies->http_port;
        told.network.socks_port = proxies->socks_port;
        told.network.proxy_login = proxies->login;
        replace_policy(told);
        told.environment = co_await environment_for(&blueprint_.requester.user);
        replace_policy(std::move(told));
    }
    if (policy_->broker.mode.guards()) co_await network_->serve_lookups();
    follow_saved_hosts();
}

void Sandbox::enter_workspace(Workspace workspace) {
    workspace_ = std::move(workspace);
    if (policy_->broker.mode.holds())
        holding_ = std::make_shared<Holding>(*engine_, workspace_, opened_with_, enclosure_);
}

void Sandbox::replace_policy(Policy policy) {
    policy_ = std::make_shared<const Policy>(std::move(policy));
    enclosure_->adopt(policy_.get());
}

const std::string& Sandbox::digest() const {
    if (digest_.empty()) digest_ = policy_digest(*digested_);
    return digest_;
}

void Sandbox::renew_digest() {
    digested_ = policy_;
    digest_.clear();
}

Task<Environment> Sandbox::environment_for(const UserContext* caller) const {
    if (!blueprint_.requester.holds_token()) co_return command_environment(spec_, *policy_, *caller);
    // A holder chooses both the patterns and the names, and so how long this takes.
    auto work = [spec = spec_, policy = policy_, who = *caller] {
        return command_environment(spec, *policy, who);
    };
    co_return co_await engine_->compute(std::move(work));
}

std::vector<std::string> Sandbox::withheld_from(const UserContext& caller) const {
    // A holder chooses how long this takes.
    return blueprint_.requester.holds_token() ? std::vector<std::string>()
                                              : withheld_variables(spec_, *policy_, caller);
}

Task<std::shared_ptr<Run>> Sandbox::start(Command command, std::optional<std::chrono::milliseconds> timeout,
                                          std::shared_ptr<ViolationLog> log) {
    refuse_ways_out(command, *policy_);
    if (inspection_) {
        for (std::string& entry : command.request.environment)
            replace_values(inspection_->credentials, entry);
    }
    auto run_limits = std::make_unique<RunLimits>(limits_, timeout);
    run_limits->impose(command.request, command.fds);
    if (!policy_->limits.processes) command.request.usual_most_processes = usual_limits().processes;
    for (const PathRule& folder : policy_->private_folders) {
        if (has_own_files(policy_->backend) && names_writing(folder.access))
            command.request.private_folders.push_back(folder.path);
    }
    command.request.may_signal_other_runs = blueprint_.is_kept;
    // What other processes were denied is for the next command to hear.
    if (!command.request.is_helper) {
        audience_->join(log);
        written_files_.forget();
    }
    if (network_) command.events.dial = network_->dialler();
    command.events.may_reach = [place = weak_from_this()](std::string asked, Fd answer) {
        const std::shared_ptr<Sandbox> sandbox = place.lock();
        if (sandbox)
            detach(sandbox->engine_->loop(), answer_may_reach(sandbox, std::move(asked), std::move(answer)));
    };
    if (holding_) {
        command.events.hold = [engine = engine_, holding = holding_, following = holding_->follow()](
                                  Fd answer, Fd order) {
            detach(engine->loop(), Holding::serve(holding, std::move(answer), std::move(order)));
        };
    }
    command.events.denied = [place = weak_from_this(), own = std::weak_ptr(log)](
                                const control::Denial& denial, size_t count) {
        if (const std::shared_ptr<Sandbox> sandbox = place.lock())
            sandbox->explainer_->add({denial, count}, sandbox->policy_, own);
    };
    // For the audit log, while the command starts.
    asio::post(engine_->loop(), [place = weak_from_this()] {
        if (const std::shared_ptr<Sandbox> sandbox = place.lock()) sandbox->digest();
    });
    std::unique_ptr<Process> process = co_await enclosure_->start(std::move(command));
    co_return std::make_shared<Run>(engine_->loop(), std::move(process), timeout, std::move(run_limits));
}

Task<> Sandbox::answer_may_reach(std::shared_ptr<Sandbox> sandbox, std::string place, Fd answer) {
    bool may = true;
    if (place.starts_with('/')) {
        // The sandbox has its own in that folder's place, and what the host has there is hidden.
        const auto holds_it = [&](const PathRule& folder) { return is_beneath(place, folder.path); };
        may = place == normal_path(place) &&
              (std::ranges::any_of(sandbox->policy_->private_folders, holds_it) ||
               Guard(sandbox->policy_->broker).is_in_private_home(place));
        auto is_absent = [place] {
            const Location at = locate(place);
            return at.kind == FileKind::missing && at.links.empty() && !exists(place + ".git");
        };
        if (may) may = co_await sandbox->engine_->compute(std::move(is_absent));
    } else if (sandbox->network_) {
        // Where a remote that is out of reach is held, nothing has failed.
        may = co_await sandbox->network_->may_reach(std::move(place), !sandbox->policy_->broker.mode.holds());
    }
    std::ignore = control::send(answer.get(), may ? control::Type::ready : control::Type::failed);
}

void Sandbox::adopt_leftovers(const std::shared_ptr<Run>& run) {
    std::erase_if(finished_runs_, std::mem_fn(&std::weak_ptr<Run>::expired));
    finished_runs_.push_back(run);
    detach(engine_->loop(), linger(run));
}

Task<> Sandbox::set_host_rules(std::vector<HostRule> allowed, std::vector<HostRule> denied) {
    if (policy_->network.mode != NetworkMode::filtered) {
        throw BadPolicy("the sandbox's network is unrestricted, so it has no host rules");
    }
    NetworkPolicy changed = policy_->network;
    changed.allowed = std::move(allowed);
    changed.denied = std::move(denied);
    check_inspection_can_hold(changed, policy_->backend);
    NetworkPolicy trial = changed;
    // Their paths are resolved already.
    trial.secrets.clear();
    trial.tls = {};
    blaming_the_policy([&] { resolve_network(trial, blueprint_.requester.user); });
    co_await network_->set_rules(static_cast<const HostRules&>(changed));
    Policy updated = *policy_;
    updated.network = std::move(changed);
    replace_policy(std::move(updated));
    renew_digest();
}

Task<> Sandbox::close(bool known_empty, std::chrono::seconds patience_with_peers) {
    stop_taking_saved_rules();
    next_look_.cancel();
    std::vector<std::shared_ptr<Run>> runs;
    for (const std::weak_ptr<Run>& each : std::exchange(finished_runs_, {})) {
        if (std::shared_ptr<Run> run = each.lock()) runs.push_back(std::move(run));
    }
    // A holder's sandbox may be closing because its token was revoked.
    for (const std::shared_ptr<Run>& run : runs) run->wind_down(!blueprint_.requester.holds_token());
    for (const std::shared_ptr<Run>& run : runs) co_await run->await_end_of_leftovers();
    if (!known_empty) co_await enclosure_->close();
    if (known_empty && engine_->serves_one_run()) enclosure_->begin_to_close();
    try {
        if (holding_) co_await holding_->close();
    } catch (const Failure& cause) {
        audience_->warn(concat("held changes were not tidied up: ", cause.what()));
    }
    signing_.reset();
    home_in_use_.reset();
    if (std::exchange(is_worth_remembering_, false))
        engine_->memory()->refresh(blueprint_.request, resolver_for(*engine_, blueprint_));
    if (network_) co_await network_->drain(patience_with_peers);
    cut_connections();
}

void Sandbox::cut_connections() {
    if (network_) network_->cut_connections();
}

}  // namespace cordon
