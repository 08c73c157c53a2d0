// Whether one policy is within another. In doubt it is not. within_network.cpp has the network's part.
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/tokens/bounds.hpp"
#include "proto/rules/paths.hpp"
#include "proto/syscalls/groups.hpp"

namespace cordon {
namespace {

using Excess = std::optional<std::string>;

// Leaves a ruling to the names alone.
class EmptyDisk final : public FileFacts {
public:
    bool is_own(std::string_view /*folder*/) const override { return false; }
    std::optional<bool> exists(std::string_view /*path*/) const override { return false; }
    std::vector<std::string> obeyed_by_git(std::string_view /*folder*/,
                                           const BrokerPolicy& /*policy*/) const override {
        return {};
    }
    const GitTargets& git_targets(Search /*search*/, const BrokerPolicy& /*policy*/) const override {
        return none_;
    }
    std::string work_tree_of(std::string_view /*entry*/) const override { return {}; }
    bool has_git_pointer(std::string_view /*folder*/) const override { return false; }
    bool is_empty(std::string_view /*folder*/) const override { return true; }

private:
    GitTargets none_;
};

BrokerPolicy as_the_broker_sees(const Bounds& bounds, const std::vector<GlobRule>& globs) {
    BrokerPolicy policy{.mode = {.role = BrokerMode::Role::guards}, .rules = bounds.rules, .globs = globs};
    policy.protected_names = protected_names();
    if (bounds.spec.allow_git_config) policy.mode.git_settings = BrokerMode::GitSettings::any;
    for (const PathRule& rule : bounds.rules.allow()) {
        if (!names_writing(rule.access) || !bounds.rules.decide(rule.path).write) continue;
        (rule.origin.is(Origin::cache) ? policy.caches : policy.tops).push_back(rule.path);
    }
    return policy;
}

class Files {
public:
    Files(const Bounds& bounds, const std::vector<GlobRule>& globs)
        : policy_(as_the_broker_sees(bounds, globs)), guard_(policy_) {}
    Files(const Files&) = delete;
    Files& operator=(const Files&) = delete;
    ~Files() = default;

    const BrokerPolicy& policy() const { return policy_; }
    bool protects(std::string_view path) const {
        return guard_.judge(Operation::write, path, EmptyDisk()).denies();
    }

    Decision decide(std::string_view path) const {
        Decision decision = policy_.rules.decide(path);
        if (guard_.matching_glob(path, true) != nullptr) decision = {};
        if (guard_.matching_glob(path, false) != nullptr) decision.write = false;
        return decision;
    }

private:
    BrokerPolicy policy_;
    Guard guard_;
};

Excess excess_at(const std::string& path, const Decision& wanted, const Decision& most) {
    if (wanted.write && !most.write) return concat("writing ", quote(path));
    if (wanted.read && !most.read) return concat("reading ", quote(path));
    if (wanted.execute && !most.execute) return concat("running programs in ", quote(path));
    return std::nullopt;
}

// A decision changes only at the path of some rule, or at a glob's match. Since `inner` must have every glob
// of `outer`, the rules' paths stand for all others.
Excess excess_in_paths(const Bounds& inner, const Bounds& outer, const Files& wanted, const Files& most) {
    for (const GlobRule& glob : outer.globs) {
        const auto denies_as_much = [&](const GlobRule& own) {
            return own.base == glob.base && own.pattern == glob.pattern && own.access == glob.access &&
                   (glob.yields || !own.yields);
        };
        if (std::ranges::none_of(inner.globs, denies_as_much)) {
            return concat("what ", quote(join_path(glob.base, glob.pattern)), " denies");
        }
    }
    for (const auto* rules :
         {&inner.rules.allow(), &inner.rules.deny(), &outer.rules.allow(), &outer.rules.deny()}) {
        for (const PathRule& rule : *rules) {
            const std::string& path = rule.path;
            // What is mounted must be within too, whatever the broker makes of it.
            if (Excess more = excess_at(path, inner.rules.decide(path), outer.rules.decide(path)))
                return more;
            if (Excess more = excess_at(path, wanted.decide(path), most.decide(path))) return more;
        }
    }
    return std::nullopt;
}

// The guard knows a git folder by its content, so one that discovery vouches for loses nothing as a tree.
bool is_found_repository(const std::string& top, const Bounds& inner, const Files& most) {
    const auto is_it = [&](const PathRule& rule) {
        return rule.path == top && rule.origin.is(Origin::git) && names_writing(rule.access);
    };
    return base_name(top) == ".git" && std::ranges::any_of(inner.rules.allow(), is_it) &&
           (contains(most.policy().tops, parent_of(top)) || !most.protects(parent_of(top)));
}

// A name is protected only inside a writable tree, so a tree that starts at or beneath one would lose that.
Excess excess_in_protection(const Bounds& inner, const Bounds& outer, const Files& wanted,
                            const Files& most) {
    for (const std::string& top : wanted.policy().tops) {
        if (!contains(most.policy().tops, top) && most.protects(top) &&
            !is_found_repository(top, inner, most)) {
            return concat("writing ", quote(top), ", which is protected");
        }
    }
    for (const std::string& cache : wanted.policy().caches) {
        if (!contains(most.policy().caches, cache)) return concat("the package cache ", quote(cache));
    }
    for (const std::string& link : outer.fixed_links) {
        if (wanted.decide(link).write && !inner.fixed_links.contains(link))
            return concat("replacing ", quote(link));
    }
    for (const std::string& file : outer.cleaned) {
        if (wanted.decide(file).read && !inner.cleaned.contains(file)) {
            return concat("reading ", quote(file), " with its credentials");
        }
    }
    return std::nullopt;
}

Excess excess_in_files(const Bounds& inner, const Bounds& outer) {
    // Globs of `inner`'s own are not relied on to take anything back.
    const Files wanted(inner, outer.globs);
    const Files most(outer, outer.globs);
    if (Excess more = excess_in_paths(inner, outer, wanted, most)) return more;
    if (Excess more = excess_in_protection(inner, outer, wanted, most)) return more;
    for (const std::string& device : inner.devices) {
        if (!outer.devices.contains(device)) return concat("the device ", quote(device));
    }
    for (const std::string& socket : inner.sockets) {
        const auto holds_it = [&](const std::string& allowed) { return is_within(socket, allowed); };
        if (!outer.spec.network.all_unix_sockets && std::ranges::none_of(outer.sockets, holds_it)) {
            return concat("the socket ", quote(socket));
        }
    }
    return std::nullopt;
}

std::vector<const Syscall*> calls_of(const SyscallPolicy& policy) {
    std::vector<const Syscall*> calls;
    // The reader has refused unknown names.
    for (const std::string& name : policy.allow) std::ignore = add_syscalls_named(name, calls);
    return calls;
}

Excess excess_in_syscalls(const SyscallPolicy& inner, const SyscallPolicy& outer) {
    if (!inner.default_deny && outer.default_deny) return "unlisted syscalls";
    const std::vector<const Syscall*> most = calls_of(outer);
    for (const Syscall* call : calls_of(inner)) {
        if (outer.default_deny && !contains(most, call)) return concat("the syscall ", call->name);
    }
    return std::nullopt;
}

Excess excess_in_limits(const PolicySpec& inner, const PolicySpec& outer) {
    const auto passes = [](const auto& wanted, const auto& most) {
        return most && (!wanted || *wanted > *most);
    };
    if (passes(inner.timeout, outer.timeout)) return R"(a higher "timeoutMs")";
    if (inner.limits.output_bytes > outer.limits.output_bytes) return R"(a higher "limits.outputBytes")";
    for (const auto& [name, limit] : optional_limits) {
        if (passes(inner.limits.*limit, outer.limits.*limit)) return concat("a higher \"limits.", name, "\"");
    }
    return std::nullopt;
}

Excess excess_in_commands(const CommandRules& inner, const CommandRules& outer) {
    if (inner.unsandboxed_allowed_by) return "unsandboxed commands";
    if (inner.auto_allow && !outer.auto_allow) return R"("commands.autoAllow")";
    for (const CommandPattern& blocked : outer.blocked) {
        if (std::ranges::count(inner.blocked, blocked.text, &CommandPattern::text) == 0) {
            return concat("the command ", quote(blocked.text));
        }
    }
    return std::nullopt;
}

bool is_as_strong(BackendKind inner, BackendKind outer) {
    // Left to choose, cordon takes one of these wherever it works.
    const bool is_first_choice = inner == BackendKind::bwrap || inner == BackendKind::seatbelt;
    return inner == outer || (outer == BackendKind::automatic && is_first_choice);
}

}  // namespace

Excess excess_in_set_up(const PolicySpec& inner, const PolicySpec& outer) {
    if (inner.image != outer.image) return inner.image.empty() ? "leaving its image" : "another image";
    if (!is_as_strong(inner.backend, outer.backend)) {
        return concat("the backend ", name_of(backend_names, inner.backend));
    }
    const std::array<Named<bool>, 12> weakenings{{
        {"another bwrap", inner.bwrap_path != outer.bwrap_path},
        {R"(a weaker "guard")",
         inner.guard != outer.guard && inner.guard != GuardKind::broker && outer.guard != GuardKind::mounts},
        {"a shallower search for protected names", inner.protected_depth < outer.protected_depth},
        {R"("allowGitConfig")", inner.allow_git_config && !outer.allow_git_config},
        {"signing", inner.allows_signing && !outer.allows_signing},
        {"held changes", inner.on_protected > outer.on_protected},
        {R"(a weaker "undo")",
         (outer.undo.is_on && !inner.undo.is_on) || (outer.undo.is_required && !inner.undo.is_required)},
        {"a lower Landlock ABI", inner.landlock_abi_cap < outer.landlock_abi_cap},
        {"fewer namespaces", !std::ranges::includes(inner.required_namespaces, outer.required_namespaces)},
        {R"("acceptGaps")", inner.accepts_gaps && !outer.accepts_gaps},
        {"other commands than WASI modules", outer.runs_wasm && !inner.runs_wasm},
        {R"(more "ignoreViolations")", std::ranges::any_of(inner.ignored_violations,
                                                           [&](const auto& ignored) {
                                                               return !contains(outer.ignored_violations,
                                                                                ignored);
                                                           })},
    }};
    const auto* found = std::ranges::find(weakenings, true, &Named<bool>::value);
    return found != weakenings.end() ? Excess(found->name) : std::nullopt;
}

Excess excess(const Bounds& inner, const Bounds& outer) {
    const PolicySpec& wanted = inner.spec;
    const PolicySpec& most = outer.spec;
    const SyscallPolicy usual = default_syscalls();
    for (const Excess& more :
         {excess_in_set_up(wanted, most), excess_in_files(inner, outer),
          excess_in_network(wanted.network, most.network),
          excess_in_syscalls(wanted.syscalls.value_or(usual), most.syscalls.value_or(usual)),
          excess_in_limits(wanted, most), excess_in_commands(wanted.commands, most.commands)}) {
        if (more) return more;
    }
    return std::nullopt;
}

}  // namespace cordon
