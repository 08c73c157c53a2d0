// The network part of a policy.
#pragma once

#include <set>

#include "orchestrator/policy/parent_proxy.hpp"

namespace cordon {

enum class NetworkMode : uint8_t { none, filtered, unrestricted };

struct HostRule {
    HostPattern pattern;
    std::string reason;  // shown with a denial, if given
};

struct NetworkPolicy {
    NetworkMode mode = NetworkMode::none;
    std::vector<HostRule> allowed;
    std::vector<HostRule> denied;
    std::vector<AddressRange> denied_addresses;  // for what a name resolves to
    std::optional<ParentProxies> parents;        // the caller's, unless the policy names some
    // The user's own filtering proxies on the host's loopback, which then replace cordon's.
    uint16_t own_http_proxy = 0;
    uint16_t own_socks_proxy = 0;
    std::set<uint16_t> published;
    bool all_unix_sockets = false;
    bool is_hosts_loopback = false;  // "localhost", which is also a rule in `allowed`
    // Hosts may be allowed later, so the proxies run even if none is yet.
    bool can_grow = false;

    // Where the proxies listen inside. Set when the policy is resolved.
    uint16_t http_port = 0;
    uint16_t socks_port = 0;

    // The host's loopback ports that appear on the sandbox's.
    std::vector<Target> forwarded() const;
};

// The pattern, unless it is malformed or would allow every host.
Result<HostRule> parse_allowed_host(std::string_view text);

}  // namespace cordon
