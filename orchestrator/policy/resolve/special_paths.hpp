// /proc and /dev. A sandbox has its own, so a rule there cannot simply mean the host's file.
#pragma once

#include "orchestrator/policy/resolve/expand.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

// Within /dev, and not something that every sandbox has.
bool names_other_device(std::string_view path);

// Whether it is the same file for every process, and one that a sandbox can do without.
bool can_mask_kernel_path(std::string_view path);

// Throws if the denial cannot be enforced.
void check_kernel_path_denial(const ExpandedPath& path, const WrittenRule& rule);

// Devices that do not exist are left out, so that one policy serves machines with and without a GPU.
std::vector<PathRule> resolve_devices(std::span<const WrittenRule> devices, const UserContext& caller,
                                      const PathRules& rules);

}  // namespace cordon
