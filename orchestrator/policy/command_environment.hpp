// The variables that a command starts with.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Fits the inherited and discovered variables to the sandbox that `policy` describes, then applies those
// that the policy sets.
void finish_environment(const PolicySpec& spec, const Caller& caller, Policy& policy);

}  // namespace cordon
