// All that a policy allows, with its paths as they resolved at one moment. A link that is made later
// therefore moves nothing into a token's ceiling.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct Bounds {
    PathRules rules;
    std::vector<GlobRule> globs;
    std::set<std::string> fixed_links;
    std::set<std::string> sockets;
    std::set<std::string> devices;
    std::set<std::string> cleaned;  // git's settings, which are shown less their credentials

    // Absolute, but with their links, which a sandbox needs too.
    std::vector<PathRule> written_allow, written_deny;

    // The rest. It has no path rules, and its syscalls, parent proxies and cache are settled.
    PolicySpec spec;
};

inline constexpr std::array<Named<std::optional<uint64_t> Limits::*>, 6> optional_limits{{
    {"memoryBytes", &Limits::memory_bytes},
    {"processes", &Limits::processes},
    {"cpuPercent", &Limits::cpu_percent},
    {"processMemoryBytes", &Limits::process_memory_bytes},
    {"processCpuSeconds", &Limits::process_cpu_seconds},
    {"temporaryBytes", &Limits::temporary_bytes},
}};

Bounds bounds_of(const Policy& policy, const PolicySpec& spec, const UserContext& caller);

// The form that is stored; docs/reference/tokens.md describes it. Throws if that would allow more than
// `bounds`.
Json stored_form(const Bounds& bounds);
Bounds read_bounds(const Field& stored);

// One thing that `inner` allows and `outer` does not, such as `writing "/etc"`. Nothing if `inner` is within
// `outer`. Pure.
std::optional<std::string> excess(const Bounds& inner, const Bounds& outer);

// The parts of that which can be asked before a policy is resolved, and of a running sandbox.
std::optional<std::string> excess_in_set_up(const PolicySpec& inner, const PolicySpec& outer);
std::optional<std::string> excess_in_network(const NetworkPolicy& inner, const NetworkPolicy& outer);

// Whether `outer` matches every target that `inner` does.
bool covers(const HostPattern& outer, const HostPattern& inner);
// Whether a sandbox under `outer` could reach all that it could if it allowed `host` too.
bool already_allows(const NetworkPolicy& outer, const HostPattern& host);

}  // namespace cordon
