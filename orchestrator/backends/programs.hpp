// Finds the programs that build a sandbox. They run unconfined, so one that a command could have
// written is refused.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Each returns a canonical path, or throws.
std::string find_helper(const UserContext& caller, const Policy& policy);
std::string find_bwrap(const std::string& chosen, const UserContext& caller, const Policy& policy);
std::string find_podman(const UserContext& caller, const Policy& policy);

// Whoever could have replaced these could have replaced the system's programs, or cordon itself.
bool are_beyond_suspicion(const std::string& bwrap, const std::string& helper, const UserContext& caller);

}  // namespace cordon
