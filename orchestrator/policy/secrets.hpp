// Secrets that a command can use and cannot see.
#pragma once

#include <map>
#include <set>

#include "orchestrator/policy/hosts.hpp"

namespace cordon {

struct SecretBinding {
    std::string name;      // in the vault
    std::string variable;  // holds the placeholder
    std::vector<HostPattern> hosts;
    std::string origin;
};

// By name.
using SecretValues = std::map<std::string, std::string>;

// Those that must come from the vault.
inline std::set<std::string> vault_names(const std::vector<SecretBinding>& secrets) {
    std::set<std::string> names;
    for (const SecretBinding& secret : secrets) names.insert(secret.name);
    return names;
}

}  // namespace cordon
