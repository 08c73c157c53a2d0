// From a tool's grants to its policy: `minimal`, and what was granted.
#pragma once

#include "orchestrator/policy/spec/flags.hpp"

namespace cordon {

// Holds the digest of the grants that a sandbox was made from.
inline constexpr const char* grants_variable = "CORDON_GRANTS";

// For `options.tool`. Throws if it has no grants, or if another option would widen them.
PolicySpec tool_spec(const PolicyOptions& options, const UserContext& caller);

}  // namespace cordon
