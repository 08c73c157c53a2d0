// The network part of a policy.
#pragma once

#include <set>

#include "orchestrator/policy/network/parent_proxy.hpp"
#include "orchestrator/policy/network/secrets.hpp"
#include "proto/rules/origin.hpp"

namespace cordon {

enum class NetworkMode : uint8_t { none, filtered, unrestricted };

struct HostRule {
    HostPattern pattern;
    std::string reason;  // shown with a denial, if given
    Origin origin;
    std::string group;  // such as @pypi, if the rule is one of its hosts
};

// What only Seatbelt asks about. On Linux a sandbox has its own loopback and terminals, and no such services.
struct MacSettings {
    bool local_binding = false;
    bool terminals = true;  // making new ones
    bool apple_events = false;
    std::set<std::string> services;  // of Mach; a last * stands for anything
};

inline constexpr std::string_view trust_service = "com.apple.trustd.agent";

// Which hosts may be reached. Of a network policy, only these can change while a sandbox is open.
struct HostRules {
    std::vector<HostRule> allowed;
    std::vector<HostRule> denied;
    std::vector<AddressRange> denied_addresses;  // for what a name resolves to

    // The host's loopback ports that appear on the sandbox's.
    std::vector<Target> forwarded() const;
};

struct NetworkPolicy : HostRules {
    NetworkMode mode = NetworkMode::none;
    // Rules with a group in place of a pattern. Resolving replaces them by the groups' hosts.
    std::vector<HostRule> allowed_groups, denied_groups;
    std::optional<ParentProxies> parents;  // the caller's, unless the policy names some
    // The user's own filtering proxies on the host's loopback, which then replace cordon's.
    uint16_t own_http_proxy = 0;
    uint16_t own_socks_proxy = 0;
    std::set<uint16_t> published;
    bool all_unix_sockets = false;
    bool is_hosts_loopback = false;  // "localhost", which is also a rule in `allowed`
    // Hosts may be allowed later, so the proxies run even if none is yet.
    bool can_grow = false;
    std::vector<SecretBinding> secrets;
    RequestRules requests;
    TlsSettings tls;
    MacSettings mac;

    // Where the proxies listen inside. Set when the policy is resolved.
    uint16_t http_port = 0;
    uint16_t socks_port = 0;
    // USER:PASSWORD, where they listen on the host's loopback. Then all three are set once they do.
    std::string proxy_login;

    // Whether the proxy has to read the requests to some host.
    bool reads_requests() const { return !secrets.empty() || !requests.empty(); }
};

// The pattern, unless it is malformed or would allow every host.
Result<HostRule> parse_allowed_host(std::string_view text);

}  // namespace cordon
