// A command's share of the machine: what its caller had, less what the policy limits.
#pragma once

#include <sys/resource.h>

#include "proto/control.hpp"

namespace cordon::helper {

// For each resource in turn. Never above this process's own hard limits.
Result<std::vector<rlimit>> resource_limits_for(const control::Request& request, bool has_user_namespace);

// Joins `cgroup`, an open cgroup.procs, unless it is negative.
Status take_callers_share(const control::Request& request, int cgroup);

}  // namespace cordon::helper
