// What a policy says of the image that is its root.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

ImageRules image_rules(const PolicySpec& spec, const UserContext& caller,
                       std::vector<std::string> system_folders);

}  // namespace cordon
