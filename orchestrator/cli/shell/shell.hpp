// cordon-shell: cordon in the place of an agent's shell.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::cli {

// Returns the exit code, or nothing if `words` start cordon as something else.
std::optional<int> act_as_shell(const std::vector<std::string>& words, const UserContext& caller);

}  // namespace cordon::cli
