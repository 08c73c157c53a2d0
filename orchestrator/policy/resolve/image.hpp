// What a policy says of the image that is its root.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// For once the rules are final, and the broker has been told them.
void describe_image(const PolicySpec& spec, const UserContext& caller, Policy& policy);

}  // namespace cordon
