#include "orchestrator/policy/resolve/broker.hpp"

#include <unistd.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/lock_ranges.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/base/kernel.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::string_view what_needs_broker(const PolicySpec& spec) {
    if (spec.guard == GuardKind::broker) return R"("guard": "broker")";
    if (spec.trace) return "--trace";
    if (spec.allows_signing && !spec.network.all_unix_sockets) return "--allow-signing";
    if (spec.undo.is_required) return R"("undo.require")";
    if (spec.network.is_hosts_loopback) return R"("network": "localhost")";
    return !spec.sockets.empty() && !spec.network.all_unix_sockets ? "allowing one unix socket" : "";
}

// In a folder that every sandbox hides, or a command could hold it for ever.
std::string lock_path(const UserContext& caller) {
    for (const std::string& base : {caller.runtime_folder(), caller.state_home()}) {
        if (base.empty() || locate(base).kind != FileKind::folder) continue;
        const std::string folder = locate(join_path(base, "cordon")).path;
        if (unless_shortage(make_folders(folder)) && ::access(folder.c_str(), W_OK) == 0) {
            return join_path(folder, "broker.lock");
        }
    }
    return {};
}

bool is_cordons_own(const PathRule& denial) {
    return denial.origin.is_any_of(
        {Origin::protection, Origin::private_folder, Origin::hidden_home, Origin::toolchain, Origin::git});
}

// Whether a denial of writing that the user wrote lies in `tree`, or may come to.
bool has_write_denial_in(std::string_view tree, const BrokerPolicy& broker) {
    const auto is_inside = [&](const PathRule& rule) {
        return names_writing(rule.access) && is_beneath(rule.path, tree) && !is_cordons_own(rule);
    };
    const auto overlaps = [&](const GlobRule& glob) {
        return names_writing(glob.access) && (is_within(glob.base, tree) || is_within(tree, glob.base));
    };
    return std::ranges::any_of(broker.rules.deny(), is_inside) || std::ranges::any_of(broker.globs, overlaps);
}

// A mount hides the file that had the name at the start, and an editor's save puts another there.
bool could_lose_a_mask(const PathRules& rules, const std::vector<GlobRule>& globs) {
    const auto is_exposed = [&](const PathRule& rule) {
        if (!hides(rule.access) || is_kernel_path(rule.path) || !rules.decide(parent_of(rule.path)).read)
            return false;
        // Nobody replaces these.
        return !is_cordons_own(rule) || locate(rule.path).kind == FileKind::file;
    };
    const auto may_match = [&](const GlobRule& glob) {
        return hides(glob.access) && (rules.decide(glob.base).read || rules.allows_beneath(glob.base));
    };
    return std::ranges::any_of(rules.deny(), is_exposed) || std::ranges::any_of(globs, may_match);
}

bool lets_library_work(const SyscallPolicy& syscalls) {
    const auto names = [&](const char* name) { return contains(syscalls.allow, name); };
    return !syscalls.default_deny || names("@development") || names("@minimal") ||
           (names("ppoll") && names("newfstatat") && names("statx") && names("getsockopt") && names("fcntl"));
}

BrokerMode mode_for(const PolicySpec& spec, const Policy& policy, const BrokerPolicy& broker) {
    BrokerMode mode = broker.mode;
    const auto opens_loopback = [](const HostRule& rule) {
        return rule.pattern.is_local() && rule.pattern.port == 0;
    };
    if (policy.network.mode == NetworkMode::unrestricted) {
        mode.network = BrokerMode::Network::hosts_open;
    } else if (std::ranges::any_of(policy.network.allowed, opens_loopback)) {
        mode.network = BrokerMode::Network::own_and_hosts_loopback;
    }
    if (policy.network.all_unix_sockets) mode.unix_sockets = BrokerMode::UnixSockets::all;
    if (policy.wasm.is_wasmer()) mode.read_only_files = BrokerMode::ReadOnlyFiles::opened_for_reading;
    if (!mode.guards() && policy.backend != BackendKind::seatbelt) return mode;

    // A module's variables are its own, and its runtime restarts calls itself.
    if (mode.guards() && !spec.runs_wasm && lets_library_work(policy.syscalls) &&
        !restarts_brokered_calls()) {
        mode.restarts = BrokerMode::Restarts::preloaded_library;
    }
    // The host has nothing there to put a mask on, but the private home may.
    const auto hides_in_home = [&](const PathRule& rule) {
        return hides(rule.access) && policy.missing.contains(rule.path) && is_meant_for_private_files(rule) &&
               contains(broker.not_private, rule.path);
    };
    if (could_lose_a_mask(policy.rules, broker.globs) ||
        std::ranges::any_of(policy.rules.deny(), hides_in_home))
        mode.reads = BrokerMode::Reads::by_broker;
    if (mode.guards() && spec.undo.is_on)
        mode.undo = spec.undo.is_required ? BrokerMode::Undo::required : BrokerMode::Undo::on;
    if (spec.allow_git_config) mode.git_settings = BrokerMode::GitSettings::any;
    if (spec.trace) mode.reports = BrokerMode::Reports::changes_and_reads;
    return mode;
}

// Or the broker would report each read of the image.
PathRules with_image_readable(const PathRules& rules) {
    std::vector<PathRule> readable = rules.allow();
    readable.push_back({"/", Access::read, {Origin::internal, "the image"}});
    return {std::move(readable), rules.deny()};
}

// The host's files stay as safe as if they were denied, so only the broker's rules change.
void hold_found_paths(BrokerPolicy& broker) {
    const auto is_found = [&](const std::string& path) {
        return std::ranges::count(broker.found_paths, path, &ProtectedName::pattern) > 0;
    };
    std::vector<PathRule> deny = broker.rules.deny();
    std::erase_if(deny, [&](const PathRule& rule) {
        return rule.origin.is(Origin::protection) && !hides(rule.access) && is_found(rule.path);
    });
    broker.rules = PathRules(broker.rules.allow(), std::move(deny));
    std::erase_if(broker.pinned_links, is_found);
    broker.dependency_folders = dependency_folders();
}

}  // namespace

GuardChoice choose_guard(const PolicySpec& spec, BackendKind backend, const UserContext& caller) {
    using Role = BrokerMode::Role;
    if (backend == BackendKind::seatbelt && spec.undo.is_required)
        throw Failure(R"("undo.require" needs the broker, which only Linux has)");
    if (backend == BackendKind::seatbelt) return {.why_not = "Seatbelt judges each path itself"};
    const int abi = usable_landlock_abi(spec.landlock_abi_cap);
    const std::string obstacle =
        abi > 0 ? obstacle_to_broker() : "there is no Landlock, or landlock_create_ruleset is refused";
    if (obstacle.starts_with(broker_untried)) throw Shortage(obstacle);
    if (obstacle.empty() && spec.guard != GuardKind::mounts) return {Role::guards, lock_path(caller)};

    std::string cause = spec.guard == GuardKind::mounts ? R"(the policy says "guard": "mounts")" : obstacle;
    if (const std::string_view wish = what_needs_broker(spec); !wish.empty()) {
        throw Failure(wish, " needs the broker, but ", cause);
    }
    return {obstacle.empty() && abi == 1 ? Role::only_moves : Role::absent, {}, std::move(cause)};
}

BrokerPolicy broker_policy_for(const PolicySpec& spec, const Policy& policy, BrokerPolicy broker) {
    broker.mode = mode_for(spec, policy, broker);
    broker.rules = policy.backend == BackendKind::podman ? with_image_readable(policy.rules) : policy.rules;
    for (const PathRule& folder : policy.private_folders) {
        if (names_writing(folder.access)) broker.private_folders.push_back(folder.path);
    }
    if (!broker.mode.guards() && policy.backend != BackendKind::seatbelt) return broker;

    broker.pinned_links.assign(policy.fixed_links.begin(), policy.fixed_links.end());
    broker.protected_names = protected_names();
    if (broker.mode.holds()) hold_found_paths(broker);
    broker.home = policy.home;
    for (const PathRule& rule : policy.rules.allow()) {
        if (!names_writing(rule.access) || !policy.rules.decide(rule.path).write) continue;
        broker.brokered.push_back(rule.path);
        (rule.origin.is(Origin::cache) ? broker.caches : broker.tops).push_back(rule.path);
    }
    if (!broker.private_home.empty()) broker.brokered.push_back(broker.private_home);
    if (broker.mode.guards()) broker.lock_ranges = lock_ranges_of(broker, policy);
    // A right on a folder reaches through every mount beneath it.
    for (const std::string& folder : broker.private_folders) {
        const auto is_inside = [&](const std::string& tree) { return is_within(tree, folder); };
        if (std::ranges::any_of(broker.brokered, is_inside) || has_write_denial_in(folder, broker)) {
            broker.brokered.push_back(folder);
        }
    }
    return showing_copies(std::move(broker), policy);
}

BrokerPolicy showing_copies(BrokerPolicy broker, const Policy& policy) {
    broker.shown_instead.clear();
    for (const Substitute& copy : policy.substitutes) {
        if (!broker.mode.guards() || !copy.hides_secret || !policy.rules.decide(parent_of(copy.path)).read)
            continue;
        broker.shown_instead.push_back({copy.path, copy.content});
        broker.mode.reads = BrokerMode::Reads::by_broker;
    }
    for (const TrackedFile& file : policy.tracked_files) {
        if (file.look == TrackedFile::Look::as_staged)
            broker.shown_instead.push_back({file.path, file.content, file.index, file.name, file.object});
        broker.mode.reads = BrokerMode::Reads::by_broker;
    }
    return broker;
}

std::vector<LockRange> lock_ranges_of(const BrokerPolicy& broker, const Policy& policy,
                                      const std::string& scratch) {
    std::vector<std::string> trees = broker.tops;
    if (!scratch.empty()) trees.push_back(scratch);
    std::vector<std::string> caches = broker.caches;
    if (!policy.private_home.folder.empty()) caches.push_back(policy.private_home.folder);
    // The runs of a kept sandbox still share its private folders.
    if (trees.empty() && caches.empty()) caches.push_back(policy.workspace);
    return lock_ranges(trees, caches, MountTable(policy.mount_table));
}

PathRules rules_for_mounts(const Policy& policy) {
    if (!policy.broker.mode.guards()) return policy.rules;
    std::vector<PathRule> deny = policy.rules.deny();
    // But where a whole tree is protected, nothing is brokered.
    std::erase_if(deny, [&](const PathRule& rule) {
        return rule.origin.is(Origin::protection) && !hides(rule.access) &&
               policy.rules.decide(parent_of(rule.path)).write &&
               std::ranges::none_of(policy.rules.allow(), [&](const PathRule& allowance) {
                   return is_within(allowance.path, rule.path);
               });
    });
    return {policy.rules.allow(), std::move(deny)};
}

}  // namespace cordon
