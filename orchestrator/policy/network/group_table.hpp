// policies/host-groups.json, which explains each member, and rules that may name its groups. Pure.
#pragma once

#include "orchestrator/policy/network/network.hpp"
#include "orchestrator/policy/tool_settings/table.hpp"

namespace cordon {

struct MirrorSettings {
    tool_settings::Tool tool;
    std::vector<std::string> keys;
    std::string element;  // in place of a syntax and keys
};

struct HostGroup {
    std::string name;  // with its @
    std::vector<HostPattern> hosts;
    bool asks_npm = false;
    std::vector<MirrorSettings> mirrors;
    std::vector<std::string> variables;
    std::string rewritten_host;
};

const std::vector<HostGroup>& host_groups();
// It must be in the table.
const HostGroup& host_group(std::string_view name);

// Whether it is meant as one.
inline bool is_group(std::string_view text) {
    return text.starts_with('@');
}
// The error lists the groups.
Status check_group(std::string_view name);

// Each takes a host rule, or a group, which is left for resolving to expand. The network's mode stays.
Status add_allowed_host(NetworkPolicy& network, std::string_view text, const Origin& origin);
Status add_denied_host(NetworkPolicy& network, std::string_view text, const Origin& origin);

// A rule like `group` for each of `hosts`, less repeats.
void add_members(const HostRule& group, std::span<const HostPattern> hosts, std::vector<HostRule>& rules);

}  // namespace cordon
