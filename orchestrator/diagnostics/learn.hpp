// From what a command was denied to a policy that would allow it.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/spec/flags.hpp"

namespace cordon {

struct Lesson {
    Json policy;
    std::vector<std::string> left_out;  // and why
};

// The policy extends the one that `base` names, and keeps its flags' rules.
Lesson learn(const std::vector<Violation>& violations, const PolicyOptions& base, const UserContext& caller);

}  // namespace cordon
