// Turns the way a command failed into the rule that is to blame, where one is.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon {

// For a command that could not be executed, or that the syscall filter killed.
std::optional<Violation> explain_failure(const RunResult& result, const std::string& program,
                                         const Policy& policy, const UserContext& caller);

}  // namespace cordon
