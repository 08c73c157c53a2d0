// Where a login from the user's settings is meant to go.
#pragma once

#include <set>

#include "orchestrator/policy/network/hosts.hpp"

namespace cordon {

struct LoginScope {
    Host host;
    std::set<uint16_t> ports;  // empty for any
    std::string path = "/";    // ends in a slash
    bool covers_host = false;  // so `path` only chooses among the host's logins

    bool is_for(const Target& target) const {
        const HostPattern local{HostPattern::Kind::name, "localhost"};
        return (ports.empty() || ports.contains(target.port)) &&
               (host == target.host || (local.matches({host}) && local.matches(target)));
    }
};

}  // namespace cordon
