// The helper on its own: confine this process, then become the command.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "native-helper/failure.hpp"

namespace cordon::helper {

// Without a file, the policy is read from fd 3. Returns only if the command cannot run.
Failure run_standalone(const std::optional<std::string>& policy_file, std::vector<std::string> argv);

}  // namespace cordon::helper
