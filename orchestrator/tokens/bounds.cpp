#include "orchestrator/tokens/bounds.hpp"

#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// Only an absolute path of a preset's is a system folder.
PathRule absolute(const WrittenRule& rule, std::string path) {
    const bool would_pass_for_system_folder = rule.origin.is(Origin::preset) && !rule.path.starts_with('/');
    return {std::move(path), rule.access, would_pass_for_system_folder ? Origin::token : rule.origin};
}

void add_allowances(const Policy& policy, const PolicySpec& spec, const UserContext& caller, Bounds& bounds) {
    for (const WrittenRule& rule : spec.allow) {
        const ExpandedPath path = expand_path(rule, caller);
        const PathRule granted{locate(path.literal).path, rule.access, rule.origin};
        const bool means_the_image = !spec.image.empty() && rule.origin.is(Origin::preset);
        if (means_the_image || contains(policy.rules.allow(), granted)) {
            bounds.written_allow.push_back(absolute(rule, path.literal));
        } else if (!path.pattern.empty()) {
            std::ranges::copy_if(policy.rules.allow(), std::back_inserter(bounds.written_allow),
                                 [&](const PathRule& match) { return match.origin == rule.origin; });
        }
    }
}

void add_denials(const Policy& policy, const PolicySpec& spec, const UserContext& caller, Bounds& bounds) {
    for (const WrittenRule& rule : spec.deny) {
        const ExpandedPath path = expand_path(rule, caller);
        if (!path.pattern.empty()) {
            // Its base may lead elsewhere by now.
            for (const std::string& base : std::set{locate(path.base).path, policy.repository}) {
                if (base.empty() || !contains(policy.denied_globs, join_path(base, path.pattern))) continue;
                if (base == policy.repository && base != locate(path.base).path && !hides(rule.access))
                    continue;
                bounds.globs.push_back({base, path.pattern, rule.access, rule.origin, rule.yields});
            }
        } else if (!rule.yields && locate(path.literal).path != path.literal) {
            bounds.written_deny.push_back({path.literal, rule.access, rule.origin});
        }
    }
}

// One that another rule opens counts only if it has a secret to hide.
std::set<std::string> cleaned_files(const Policy& policy) {
    std::vector<PathRule> others = policy.rules.allow();
    std::erase_if(others, [](const PathRule& rule) { return rule.origin.is(Origin::git); });
    const PathRules without_git(std::move(others), policy.rules.deny());
    std::set<std::string> files;
    for (const PathRule& rule : policy.rules.allow()) {
        if (rule.origin.is(Origin::git) && rule.access == Access::read &&
            !without_git.decide(rule.path).read) {
            files.insert(rule.path);
        }
    }
    for (const Substitute& copy : policy.substitutes) {
        if (copy.hides_secret) files.insert(copy.path);
    }
    return files;
}

}  // namespace

Bounds bounds_of(const Policy& policy, const PolicySpec& spec, const UserContext& caller) {
    for (const SecretBinding& secret : policy.network.secrets) {
        if (secret.source != SecretSource::settings) continue;
        throw BadPolicy(secret.origin,
                        ": a token cannot carry your logins; lend it a vault's secret instead");
    }
    // A holder could make the first an allowance for every program. The second is each sandbox's own.
    std::vector<PathRule> allow = policy.rules.allow();
    std::erase_if(allow, [](const PathRule& rule) {
        return rule.origin.is_any_of({Origin::work_tree, Origin::signing});
    });
    Bounds bounds{.rules = {std::move(allow), policy.rules.deny()},
                  .fixed_links = policy.fixed_links,
                  .cleaned = cleaned_files(policy)};
    bounds.sockets.insert(policy.broker.sockets.begin(), policy.broker.sockets.end());
    if (policy.signing) bounds.sockets.erase(policy.signing->socket);
    for (const PathRule& device : policy.devices) bounds.devices.insert(device.path);
    add_allowances(policy, spec, caller, bounds);
    add_denials(policy, spec, caller, bounds);

    PolicySpec& rest = bounds.spec = spec;
    rest.allow = rest.deny = rest.sockets = rest.devices = {};
    rest.discover_within.reset();
    rest.syscalls = policy.syscalls;
    rest.network = policy.network;
    if (!rest.network.parents) rest.network.parents.emplace();
    if (rest.cache_workspace.empty()) rest.cache_workspace = policy.workspace;
    return bounds;
}

}  // namespace cordon
