// Secrets that a command can use and cannot see, and the rules for requests that the proxy reads.
#pragma once

#include <chrono>
#include <map>
#include <set>

#include "orchestrator/policy/network/hosts.hpp"
#include "proto/rules/origin.hpp"

namespace cordon {

enum class SecretSource : uint8_t { vault, variable, file, settings };

// For a variable or a file of which only parts are secret.
struct Extraction {
    enum class IfNone : uint8_t { warn, deny, error };

    std::string pattern;  // a regular expression whose first group is a value; empty for the whole
    IfNone if_none = IfNone::warn;
    bool masks_duplicates = false;
};

struct SecretBinding {
    std::string name;      // in the vault, or the caller's variable, or a file (canonical once resolved)
    std::string variable;  // holds the placeholder; empty for a file, which holds it itself
    std::vector<HostPattern> hosts;  // it does not make them reachable
    Origin origin;
    SecretSource source = SecretSource::vault;
    bool allows_plain_http = false;
    Extraction extraction;
};

// The logins that the user's package managers have for these hosts. The proxy adds them itself, so there is
// no placeholder.
inline SecretBinding logins_for(std::vector<HostPattern> hosts, Origin origin) {
    return {"login", {}, std::move(hosts), std::move(origin), SecretSource::settings};
}

// By name.
using SecretValues = std::map<std::string, std::string>;

// Those that must come from the vault.
inline std::set<std::string> vault_names(const std::vector<SecretBinding>& secrets) {
    std::set<std::string> names;
    for (const SecretBinding& secret : secrets) {
        if (secret.source == SecretSource::vault) names.insert(secret.name);
    }
    return names;
}

struct RequestPattern {
    HostPattern host;
    std::string path;  // a glob that starts with a slash; empty for all
    // Empty for all. "read" is a GET or HEAD that carries nothing, and "write" is every other request.
    std::set<std::string> methods;

    // Such as "GET,HEAD example.com/api". Patterns with the same text match the same.
    std::string text() const {
        return concat(join(methods, ","), methods.empty() ? "" : " ", host.text(), path);
    }
};

struct RequestDenial {
    RequestPattern pattern;
    std::vector<RequestPattern> unless;
    std::string reason;
};

// Both lists only narrow what the host rules allow.
struct RequestRules {
    // A host that any of these names takes only the requests that one of them matches.
    std::vector<RequestPattern> allowed;
    std::vector<RequestDenial> denied;

    bool empty() const { return allowed.empty() && denied.empty(); }
};

// For the connections whose TLS the proxy ends.
struct TlsSettings {
    // These get no secret. One that has request rules cannot be reached over TLS.
    std::vector<HostPattern> excluded;
    std::vector<std::string>
        extra_roots;          // files whose certificates the command trusts, and the proxy does not
    size_t most_tunnels = 0;  // 0 for no limit of their own
    std::optional<std::chrono::milliseconds> handshake_limit;
};

}  // namespace cordon
