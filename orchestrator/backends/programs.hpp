// Finds the programs that build a sandbox. They run unconfined, so one that a command could have
// written is refused.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Both return a canonical path, or throw.
std::string find_helper(const Caller& caller, const Policy& policy);
std::string find_bwrap(const std::string& chosen, const Caller& caller, const Policy& policy);

// Root's, and we are not root, so no policy could have let a command write it.
bool is_the_systems_bwrap(const std::string& canonical);

}  // namespace cordon
