// For which hosts the proxy reads requests, and which of those may pass. Pure.
#pragma once

#include "orchestrator/policy/network/network.hpp"

namespace cordon {

bool matches_any(std::span<const HostPattern> hosts, const Target& target);

// Whether the host alone does not settle what may be sent to it.
bool has_request_rules(const NetworkPolicy& policy, const Target& target);
// Whether some secret may go there, and so come back.
bool takes_secrets(const NetworkPolicy& policy, const Target& target);
bool is_inspected(const NetworkPolicy& policy, const Target& target);

// Every host that may be inspected, or more.
std::vector<HostPattern> inspected_hosts(const NetworkPolicy& policy);

// To follow "allowed: connect to HOST"; empty if it is not inspected.
std::string describe_inspection(const NetworkPolicy& policy, const Target& target);

// All that a server could take a request for.
struct RequestFacts {
    std::vector<std::string> methods;  // in capitals: its own, then those that it asks to be taken for
    std::string path;                  // as sent, without the query
    bool is_read = false;
    bool is_upgrade = false;
};

struct RequestRefusal {
    std::string rule;
    std::string hint;
};

std::optional<RequestRefusal> judge_request(const RequestRules& rules, const Target& target,
                                            const RequestFacts& request);

// However a server reads the request's `path`. `folder` ends in a slash.
bool is_surely_beneath(std::string_view path, std::string_view folder);

// A malformed escape stays as it is.
std::string without_escapes(std::string_view text);

}  // namespace cordon
