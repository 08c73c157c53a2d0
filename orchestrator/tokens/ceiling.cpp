#include "orchestrator/tokens/ceiling.hpp"

#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/policy/spec/usual_limits.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr std::array unconfined_programs{"bwrap", "podman", "sandbox-helper", "secret-tool"};

// These lists are gone through on the daemon's one loop.
void refuse_long_list(size_t length, std::string_view what) {
    constexpr size_t longest = 4096;
    if (length > longest) throw BadPolicy("a token's holder can have at most ", longest, " ", what);
}

void refuse(const std::optional<std::string>& more) {
    if (more) throw BadPolicy("the token does not allow ", *more);
}

WrittenRule as_written(const PathRule& rule) {
    return {rule.path, rule.access, rule.origin, true};
}

WrittenRule as_written(const GlobRule& glob) {
    std::string pattern;
    for (const char letter : glob.pattern) pattern.append(letter == '$' ? 2 : 1, letter);
    return {.path = "./" + pattern,
            .access = glob.access,
            .origin = glob.origin,
            .yields = glob.yields,
            .folder = glob.base};
}

template <typename Value>
void tighten(std::optional<Value>& limit, const std::optional<Value>& most) {
    if (most) limit = std::min(limit.value_or(*most), *most);
}

template <typename List>
void extend(List& list, const List& more) {
    list.insert(list.end(), more.begin(), more.end());
}

}  // namespace

PolicySpec Ceiling::whole() const {
    PolicySpec spec = bounds_.spec;
    for (const PathRule& rule : bounds_.written_allow) spec.allow.push_back(as_written(rule));
    for (const std::string& path : bounds_.sockets)
        spec.sockets.push_back({path, Access::read, Origin::token, true});
    for (const std::string& path : bounds_.devices) {
        spec.devices.push_back({path, Access::readwrite, Origin::token, true});
    }
    // These are imposed on every policy.
    spec.commands.blocked.clear();
    spec.network.denied_addresses.clear();
    spec.network.requests.denied.clear();
    return spec;
}

PolicySpec Ceiling::impose_on(PolicySpec spec) const {
    const PolicySpec& most = bounds_.spec;
    refuse_long_list(spec.commands.blocked.size(), "blocked commands");
    impose_denials_on(spec);
    impose_network_on(spec.network);
    // A refusal would name the matches, hidden ones too.
    for (WrittenRule& rule : spec.allow) rule.glob_allowed = false;
    for (const Discovery kind : {Discovery::caches, Discovery::home, Discovery::machine}) {
        if (!most.discover.contains(kind)) spec.discover.erase(kind);
    }
    spec.discover_within = bounds_.rules;
    spec.cache_workspace = most.cache_workspace;

    tighten(spec.timeout, most.timeout);
    for (const auto& [name, limit] : optional_limits) tighten(spec.limits.*limit, most.limits.*limit);
    // Where the token names none, the defaults are its bounds.
    if (spec.limits.processes && !most.limits.processes)
        spec.limits.processes = std::min(*spec.limits.processes, usual_limits().processes);
    if (spec.limits.temporary_bytes && !most.limits.temporary_bytes)
        spec.limits.temporary_bytes = std::min(*spec.limits.temporary_bytes, usual_limits().temporary_bytes);
    spec.limits.output_bytes = std::min(spec.limits.output_bytes, most.limits.output_bytes);
    extend(spec.commands.blocked, most.commands.blocked);
    spec.commands.excluded.clear();
    spec.commands.unsandboxed_allowed_by.reset();
    spec.commands.auto_allow = spec.commands.auto_allow && most.commands.auto_allow;
    // Or a holder could keep its denials out of the audit log.
    spec.ignored_violations = most.ignored_violations;

    if (!spec.syscalls) spec.syscalls = most.syscalls;
    spec.on_protected = std::min(spec.on_protected, most.on_protected);
    // Or a holder could switch off, shrink or swell what the owner relies on.
    const bool requires_undo = spec.undo.is_required;
    spec.undo = most.undo;
    spec.undo.is_required = most.undo.is_required || (requires_undo && most.undo.is_on);
    if (requires_undo && !most.undo.is_on) refuse(R"("undo")");
    if (!spec.guard) spec.guard = most.guard;
    if (spec.backend == BackendKind::automatic) spec.backend = most.backend;
    if (spec.image.empty()) spec.image = most.image;
    if (spec.bwrap_path.empty()) spec.bwrap_path = most.bwrap_path;
    spec.required_namespaces.insert(most.required_namespaces.begin(), most.required_namespaces.end());
    spec.protected_depth = std::max(spec.protected_depth, most.protected_depth);
    spec.accepts_gaps = spec.accepts_gaps && most.accepts_gaps;
    spec.runs_wasm = spec.runs_wasm || most.runs_wasm;
    // A backend starts before its policy is resolved.
    refuse(excess_in_set_up(spec, most));
    return spec;
}

void Ceiling::impose_denials_on(PolicySpec& spec) const {
    for (const PathRule& rule : bounds_.rules.deny()) {
        // Those two are worked out anew, and a policy that lacks them is refused.
        if (!rule.origin.is(Origin::private_folder) && !rule.origin.is(Origin::hidden_home)) {
            spec.deny.push_back(as_written(rule));
        }
    }
    for (const PathRule& rule : bounds_.written_deny) spec.deny.push_back(as_written(rule));
    for (const GlobRule& glob : bounds_.globs) spec.deny.push_back(as_written(glob));
    if (spec.discover.contains(Discovery::git)) return;
    for (const std::string& file : bounds_.cleaned)
        spec.deny.push_back({file, Access::read, Origin::token, true});
}

void Ceiling::expand_groups(NetworkPolicy& network) const {
    refuse_long_list(network.allowed_groups.size() + network.denied_groups.size(), "network rules");
    const auto expand = [&](std::vector<HostRule>& groups, std::vector<HostRule>& rules) {
        for (const HostRule& group : std::exchange(groups, {})) {
            std::vector<HostPattern> hosts;
            for (const HostRule& lent : bounds_.spec.network.allowed) {
                if (lent.group == group.group) hosts.push_back(lent.pattern);
            }
            if (hosts.empty()) hosts = host_group(group.group).hosts;
            if (hosts.empty()) refuse(group.group);
            add_members(group, hosts, rules);
        }
    };
    expand(network.allowed_groups, network.allowed);
    expand(network.denied_groups, network.denied);
}

void Ceiling::impose_denied_hosts_on(NetworkPolicy& network) const {
    refuse_long_list(network.allowed.size() + network.denied.size() + network.denied_addresses.size() +
                         network.requests.allowed.size() + network.requests.denied.size(),
                     "network rules");
    for (const HostRule& rule : bounds_.spec.network.denied) {
        const auto denies_it = [&](const HostRule& own) { return covers(own.pattern, rule.pattern); };
        if (std::ranges::none_of(network.denied, denies_it)) network.denied.push_back(rule);
    }
}

void Ceiling::impose_network_on(NetworkPolicy& network) const {
    const NetworkPolicy& most = bounds_.spec.network;
    if (network.mode == NetworkMode::unrestricted && most.mode != network.mode)
        refuse("an unrestricted network");
    expand_groups(network);
    impose_denied_hosts_on(network);
    extend(network.denied_addresses, most.denied_addresses);
    extend(network.requests.denied, most.requests.denied);
    const std::vector<RequestPattern> own = network.requests.allowed;
    for (const RequestPattern& pattern : most.requests.allowed) {
        const auto limits_it = [&](const RequestPattern& each) { return covers(each.host, pattern.host); };
        if (std::ranges::none_of(own, limits_it)) network.requests.allowed.push_back(pattern);
    }
    // A holder's proxy variables are those of its own sandbox.
    if (!network.parents) network.parents = most.parents;
    if (network.own_http_proxy == 0) network.own_http_proxy = most.own_http_proxy;
    if (network.own_socks_proxy == 0) network.own_socks_proxy = most.own_socks_proxy;
    network.mac.terminals = network.mac.terminals && most.mac.terminals;
    // Resolving looks at a secret's file.
    admit(network);
}

void Ceiling::admit(const NetworkPolicy& network) const {
    refuse(excess_in_network(network, bounds_.spec.network));
}

Policy Ceiling::with_links_fixed(Policy policy) const {
    for (const std::string& link : bounds_.fixed_links) {
        const bool matters = policy.rules.decide(link).write && exists(link);
        if (matters && policy.fixed_links.insert(link).second) policy.broker.pinned_links.push_back(link);
    }
    return policy;
}

Bounds Ceiling::admit(const Policy& policy, const PolicySpec& spec, const UserContext& caller) const {
    Bounds wanted = bounds_of(policy, spec, caller);
    if (wanted.sockets.erase(token_socket_) > 0) {
        std::vector<PathRule> allow = wanted.rules.allow();
        std::erase_if(allow, [&](const PathRule& rule) {
            return rule.path == token_socket_ && !names_writing(rule.access);
        });
        wanted.rules = PathRules(std::move(allow), wanted.rules.deny());
    }
    refuse(excess(wanted, bounds_));
    refuse_trees_that_git_obeys(policy, spec, caller);
    return wanted;
}

// A sandbox that gets only a part of one of the token's trees cannot tell what git makes of the folders
// above.
void Ceiling::refuse_trees_that_git_obeys(const Policy& policy, const PolicySpec& spec,
                                          const UserContext& caller) const {
    std::vector<std::string> parts;
    std::vector<PathRule> above;
    for (const PathRule& rule : policy.rules.allow()) {
        const auto is_same_tree = [&](const PathRule& own) {
            return own.path == rule.path && names_writing(own.access);
        };
        if (!names_writing(rule.access) || !policy.rules.decide(rule.path).write ||
            std::ranges::any_of(bounds_.rules.allow(), is_same_tree)) {
            continue;
        }
        parts.push_back(rule.path);
        for (std::string folder = rule.path;
             folder != "/" && bounds_.rules.decide(parent_of(folder)).write;) {
            folder = std::string(parent_of(folder));
            if (is_git_folder(folder))
                refuse(concat("writing only a part of the git folder ", quote(folder)));
            above.push_back({folder, Access::readwrite, Origin::token});
        }
    }
    if (above.empty()) return;
    for (const std::string& name : find_protections(spec, caller, {above, {}}, true).read_only) {
        const std::string path = locate(name).path;
        for (const std::string& part : parts) {
            if (is_within(part, path) || (is_within(path, part) && policy.rules.decide(path).write)) {
                refuse(concat("writing ", quote(path), ", which is protected"));
            }
        }
    }
}

UserContext Ceiling::distrust_path_of(UserContext caller) const {
    std::vector<std::string> folders = caller.search_path();
    const auto is_writable = [&](const std::string& path) { return bounds_.rules.decide(path).write; };
    std::erase_if(folders, [&](const std::string& folder) {
        return std::ranges::any_of(unconfined_programs, [&](const char* name) {
            const Location at = locate(join_path(folder, name));
            return is_writable(at.path) || std::ranges::any_of(at.links, is_writable, &Link::path);
        });
    });
    // An empty PATH would stand for the usual one.
    caller.environment["PATH"] = folders.empty() ? "/dev/null" : join(folders, ":");
    return caller;
}

}  // namespace cordon
