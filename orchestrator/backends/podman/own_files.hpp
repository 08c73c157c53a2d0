// The files and folders that podman obeys. It runs unconfined, so no command may be able to change one.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon::podman {

inline constexpr std::array settings_variables{"CONTAINERS_CONF", "CONTAINERS_CONF_OVERRIDE",
                                               "CONTAINERS_STORAGE_CONF"};

// Throws if this policy's command could.
void check_own_files(const UserContext& caller, const Policy& policy);

}  // namespace cordon::podman
