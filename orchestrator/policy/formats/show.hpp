// A resolved policy, written out again.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// In the native format, so it can be read back. Inherited variables appear by name only.
Json to_json(const Policy& policy, const PolicySpec& spec, const UserContext& caller);

}  // namespace cordon
