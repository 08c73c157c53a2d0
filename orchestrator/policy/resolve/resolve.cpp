// From what was written to what is meant on this machine, now. stages.hpp has the steps.
#include <sys/stat.h>
#include <unistd.h>

#include "orchestrator/policy/commands/command_environment.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/policy/network/groups.hpp"
#include "orchestrator/policy/network/resolve_network.hpp"
#include "orchestrator/policy/resolve/image.hpp"
#include "orchestrator/policy/resolve/lookalikes.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/policy/resolve/stages.hpp"
#include "orchestrator/policy/resolve/tracked_files.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

void check_root(const PolicySpec& spec) {
    const bool has_image = spec.backend == BackendKind::podman;
    if (!spec.image.empty() && !has_image) {
        throw Failure("the image ", quote(spec.image), " needs the podman backend, not ",
                      name_of(backend_names, spec.backend), "; use --backend podman");
    }
    if (spec.runs_wasm && has_image) {
        throw Failure("a WASI module runs through the host's runtime, so not in an image; drop one");
    }
}

Setting setting_for(const PolicySpec& spec, const UserContext& caller) {
    const bool is_left_to_macos = platform::is_macos && spec.backend == BackendKind::automatic;
    Setting setting{.spec = &spec,
                    .caller = &caller,
                    .backend = is_left_to_macos ? BackendKind::seatbelt : spec.backend,
                    .network = resolve_network(with_groups_expanded(spec.network, spec, caller), caller),
                    .workspace = caller.workspace};
    check_root(spec);
    setting.guard = choose_guard(spec, setting.backend, caller);
    Location home = caller.home.empty() ? Location() : locate(caller.home);
    if (!caller.home.empty() && home.kind == FileKind::folder && !is_kernel_path(home.path)) {
        setting.home = std::move(home.path);
        setting.links_to_home = std::move(home.links);
    }
    setting.project = find_project(setting.workspace, setting.home);
    return setting;
}

BrokerMode::Protected protected_mode(const Setting& setting) {
    using enum BrokerMode::Protected;
    return setting.holds() ? held : setting.can_hold() ? refused : refused_by_backend;
}

// What is hidden and must not look deleted, less what a rule hides by name.
Findings stand_ins_for(const PathRules& rules, const Findings& found, const PolicySpec& spec) {
    Findings hidden{.placeholders = found.placeholders, .links = found.links};
    discover_worktrees(rules, hidden);
    const auto cannot_show = [&](const std::string& path) {
        const Decision decision = rules.decide(path);
        return decision.read || is_kernel_path(path) || spec.discover_within ||
               (decision.hidden_by != nullptr &&
                !decision.hidden_by->origin.is_any_of({Origin::hidden_home, Origin::private_folder}));
    };
    std::erase_if(hidden.placeholders, cannot_show);
    std::erase_if(hidden.links, [&](const Link& link) { return cannot_show(link.path); });
    return hidden;
}

// A file that holds a secret of the policy's is shown with that masked, which a copy would undo.
std::vector<SettingsCopy> without_masked(std::vector<SettingsCopy> copies, const Policy& policy) {
    for (const SecretBinding& secret : policy.network.secrets) {
        if (secret.source != SecretSource::file || !policy.rules.decide(secret.name).read) continue;
        std::erase_if(copies, [&](const SettingsCopy& copy) {
            return locate(join_path(policy.home, copy.path)).path == secret.name;
        });
    }
    return copies;
}

std::vector<std::string> overruled_flags(const PathRules& rules) {
    std::vector<std::string> notices;
    for (const PathRule& rule : rules.allow()) {
        if (!rule.origin.is(Origin::flag)) continue;
        const Decision decision = rules.decide(rule.path);
        const PathRule* denial =
            decision.read && names_writing(rule.access) ? decision.write_denied_by : decision.hidden_by;
        if (denial == nullptr) continue;
        notices.push_back(concat(rule.origin, ": ", quote(rule.path),
                                 decision.read ? " stays read-only" : " stays hidden",
                                 ", as it is denied by ", denial->origin));
    }
    return notices;
}

bool is_root_in_foreign_workspace(const Policy& policy) {
    struct stat workspace{};
    return policy.caller_is_root && policy.rules.decide(policy.workspace).write &&
           ::stat(policy.workspace.c_str(), &workspace) == 0 && workspace.st_uid != 0;
}

template <typename Item>
std::vector<Item> joined(std::vector<Item> first, std::vector<Item> second) {
    std::ranges::move(second, std::back_inserter(first));
    return first;
}

Environment joined(Environment first, Environment second) {
    first.merge(second);
    return first;
}

std::vector<std::string> notices_about(const Policy& policy, const PolicySpec& spec,
                                       const UserContext& caller) {
    std::vector<std::string> notices = joined(overruled_flags(policy.rules), wasm_notices(policy));
    notices = joined(std::move(notices), network_notices(policy.network, caller, policy.environment));
    notices = joined(std::move(notices), lookalike_notices(spec, caller));
    if (is_root_in_foreign_workspace(policy)) {
        notices.emplace_back(
            "the workspace belongs to another user, and root has no special rights inside; run cordon as its "
            "owner");
    }
    return notices;
}

}  // namespace

Policy resolve(const PolicySpec& spec, const UserContext& caller) {
    const Setting setting = setting_for(spec, caller);
    const WrittenRules written = resolve_written(setting);
    const DiscoveredRules discovered = add_discovered(setting, written);
    const CoveredRules covered = cover_hosts_folders(setting, discovered);
    const FinalRules last = add_protections(setting, covered);

    const Denials& denials = last.rules.deny;
    const PathRules rules(last.rules.allow.rules, joined(denials.rules, denials.idle));
    const Findings stand_ins = stand_ins_for(rules, discovered.findings, spec);
    std::vector<Substitute> substitutes = discovered.findings.substitutes;
    std::erase_if(substitutes, [&](const Substitute& each) { return !rules.decide(each.path).read; });
    Policy policy{
        .backend = setting.backend,
        .workspace = setting.workspace,
        .home = setting.home,
        .project = setting.project,
        .rules = rules,
        .missing = denials.missing,
        .hard_linked = denials.hard_linked,
        .fixed_links = denials.fixed_links,
        .links = joined(last.rules.allow.links, stand_ins.links),
        .placeholders = stand_ins.placeholders,
        .mount_table = last.mount_table,
        .repository = discovered.findings.repository,
        .private_folders = covered.private_folders,
        .devices = resolve_devices(written.devices, caller, rules),
        .substitutes = std::move(substitutes),
        .denied_globs = denials.written_globs,
        .broker_lock = setting.guard.lock,
        .why_no_broker = setting.guard.why_not,
        .protected_depth = spec.protected_depth,
        .has_writable_repository = last.has_writable_repository,
        .caller_is_root = ::geteuid() == 0,
        .syscalls = spec.syscalls.value_or(default_syscalls()),
        .network = setting.network,
        .ignored_violations = spec.ignored_violations,
        .discovered_variables = joined(discovered.findings.environment, covered.variables),
        .timeout = spec.timeout,
        .limits = spec.limits,
        .undo = spec.undo,
        .commands = spec.commands,
        .landlock_abi_cap = spec.landlock_abi_cap,
        .accepts_gaps = spec.accepts_gaps,
        .image = setting.has_image() ? image_rules(spec, caller, written.images_folders) : ImageRules(),
        .wasm = spec.runs_wasm ? with_modules_folders(discovered.wasm, spec, caller, rules) : WasmRules(),
        .tool = spec.tool,
        .signing = written.signing,
    };
    policy.broker = {.mode = {.role = setting.guard.role, .protected_changes = protected_mode(setting)},
                     .globs = denials.brokers_globs,
                     .found_paths = last.found_paths,
                     .relative_hooks = last.relative_hooks,
                     .abandoned_worktrees = stand_ins.abandoned_worktrees,
                     .sockets = written.sockets};
    // These follow from the rest.
    if (spec.discover.contains(Discovery::home) && can_have_private_home(policy)) {
        policy.private_home = {true, spec.cache_workspace.empty() ? policy.workspace : spec.cache_workspace,
                               discovered.findings.caches,
                               without_masked(discovered.findings.copies, policy)};
        policy.broker.private_home = policy.home;
        policy.broker.not_private = not_private(policy, caller, last.rules.allow.wanted);
        policy.discovered_variables = joined(discovered.findings.for_copies, policy.discovered_variables);
    }
    Tracked tracked = find_tracked_files(policy);
    policy.tracked_files = std::move(tracked.files);
    policy.broker = broker_policy_for(spec, policy, policy.broker);
    policy.environment = command_environment(spec, policy, caller);
    policy.notices =
        joined(joined(last.rules.notices, std::move(tracked.notices)), notices_about(policy, spec, caller));
    return policy;
}

}  // namespace cordon
