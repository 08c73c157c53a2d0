// Finds programs on the host: an agent's, and the user's browser.
#pragma once

#include "orchestrator/agents/profile.hpp"

namespace cordon::agents {

// As PATH spells it, or else where the agent's installer puts it. Empty if it is not installed.
std::string find_program(const Profile& profile, const UserContext& caller);

// What must be readable for it to start. They need not exist.
std::vector<std::string> files_of_program(const std::string& program, const Profile& profile,
                                          const UserContext& caller);

// Every executable file that `name` could mean, in the order of PATH.
std::vector<std::string> programs_called(const std::string& name, const UserContext& caller);

}  // namespace cordon::agents
