// Starts a run's command as a confined child, in a process group of its own.
#pragma once

#include "proto/control.hpp"
#include "proto/helper_policy.hpp"

namespace cordon::helper {

struct Launch {
    pid_t pid = 0;
    uint32_t layers = 0;  // control::Layer bits, as the child applied them
    int landlock_abi = 0;
    int exec_errno = 0;
    Fd rename_listener;
};

// Returns once the child has called exec or given up. `terminal` and `cgroup` are negative without one, and
// `policy` is null for an excluded command.
Result<Launch> launch_command(const HelperPolicy* policy, const control::Request& request,
                              std::vector<FdMapping> descriptors, int terminal, int cgroup);

}  // namespace cordon::helper
