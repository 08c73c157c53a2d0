// A command's share of the machine: what its caller had, less what the policy limits.
#pragma once

#include <sys/resource.h>

#include "proto/wire/control.hpp"

namespace cordon::helper {

struct ProcessLimit {
    uint64_t most = 0;          // for the command; 0 if there is none
    rlim_t resource_limit = 0;  // the same, with the other processes that the kernel counts
};

// Whether the kernel would give this user another process under that RLIMIT_NPROC.
bool can_fork_under(rlim_t limit);

Result<ProcessLimit> process_limit_for(const control::Request& request, bool has_user_namespace, int proc);

// For each resource in turn. Never above this process's own hard limits.
Result<std::vector<rlimit>> resource_limits_for(const control::Request& request, ProcessLimit processes);

// Joins `cgroup`, an open cgroup.procs, unless it is negative.
Status take_callers_share(const control::Request& request, int cgroup);

}  // namespace cordon::helper
