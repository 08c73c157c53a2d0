// The variables that a command starts with.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Those of the caller's that the rules let through.
Environment passed_variables(const EnvironmentRules& rules, const UserContext& caller);

// Fits the passed and discovered variables to the sandbox that `policy` describes, then applies those
// that the policy sets. The command starts in the caller's workspace.
Environment command_environment(const PolicySpec& spec, const Policy& policy, const UserContext& caller);

// The caller's that it would get but for looking secret.
std::vector<std::string> withheld_variables(const PolicySpec& spec, const Policy& policy,
                                            const UserContext& caller);

}  // namespace cordon
