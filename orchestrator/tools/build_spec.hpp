// The policy that a command line asks for.
#pragma once

#include "orchestrator/policy/spec/flags.hpp"

namespace cordon {

// Throws on a mistake.
PolicySpec build_spec(const PolicyOptions& options, const UserContext& caller, PolicyFiles& files);

}  // namespace cordon
