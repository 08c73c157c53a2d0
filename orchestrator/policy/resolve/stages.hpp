// A policy is resolved in stages. Each reads what the one before it returned, and changes none of it.
//
//     PolicySpec → Setting → WrittenRules → DiscoveredRules → CoveredRules → FinalRules → Policy
#pragma once

#include "orchestrator/policy/resolve/broker.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"

namespace cordon {

// What is known before any rule is looked at.
struct Setting {
    const PolicySpec* spec = nullptr;
    const UserContext* caller = nullptr;
    BackendKind backend = BackendKind::automatic;
    NetworkPolicy network;
    GuardChoice guard;
    std::string workspace, home, project;  // as Policy's
    std::vector<Link> links_to_home;

    bool can_hold() const { return guard.guards() && backend != BackendKind::landlock; }
    bool holds() const { return can_hold() && spec->on_protected == OnProtected::hold; }
    bool describes_machine() const {
        return spec->discover.contains(Discovery::machine) && backend != BackendKind::seatbelt;
    }
    bool has_image() const { return backend == BackendKind::podman; }
};

struct Allowances {
    std::vector<PathRule> wanted;  // before their links are followed
    std::vector<PathRule> rules;
    std::vector<Link> links;
    std::vector<LocatedRule> ineffective;

    static Allowances locate(std::vector<PathRule> wanted, const Setting& setting);
    bool names(const std::string& path) const;
};

struct Denials {
    struct Search {
        const WrittenRule* rule;
        std::vector<Link> links_to_base;
    };

    std::vector<PathRule> rules;
    std::vector<PathRule> idle;  // hide what does not exist, so they decide nothing on the way
    std::set<std::string> missing, hard_linked, fixed_links;  // as Policy's
    std::vector<std::string> written_globs;
    std::vector<GlobRule> brokers_globs;
    std::vector<Glob> globs_to_search;
    std::vector<Search> searches;  // one for each of those
};

struct RuleSet {
    Allowances allow;
    Denials deny;
    std::vector<std::string> notices;

    PathRules decided() const { return {allow.rules, deny.rules}; }
};

// The rules of the presets, files and flags, with variables, globs and links worked out.
struct WrittenRules {
    RuleSet rules;
    std::vector<WrittenRule> devices;
    std::vector<std::string> sockets;
    std::vector<std::string> images_folders;
    std::shared_ptr<const Signing> signing;
};
WrittenRules resolve_written(const Setting& setting);

// With toolchains, the repository and caches. None of those reopens what was written to be hidden.
struct DiscoveredRules {
    RuleSet rules;
    Findings findings;
    WasmRules wasm;
};
DiscoveredRules add_discovered(const Setting& setting, const WrittenRules& written);

// With the home folder hidden, and the host's temporary folders replaced by private ones.
struct CoveredRules {
    RuleSet rules;
    std::vector<PathRule> private_folders;
    Environment variables;  // that name those
};
CoveredRules cover_hosts_folders(const Setting& setting, const DiscoveredRules& discovered);

// With the denials that take a search of what is now visible: matches of globs, protected files, and other
// mounts of what is denied.
struct FinalRules {
    RuleSet rules;
    std::vector<ProtectedName> found_paths;  // as BrokerPolicy's
    std::vector<RelativeHooks> relative_hooks;
    bool has_writable_repository = false;
    std::string mount_table;
};
FinalRules add_protections(const Setting& setting, const CoveredRules& covered);

// By a preset, or as Claude Code would.
inline bool is_a_default(const PathRule& rule) {
    return rule.origin.is_any_of({Origin::preset, Origin::claudes_default});
}

}  // namespace cordon
