// From a policy to a verdict for each syscall.
#pragma once

#include "native-helper/seccomp/program.hpp"
#include "proto/helper_policy.hpp"

namespace cordon::helper::seccomp {

// What the filter has to make up for, given the other layers.
struct Surroundings {
    Sockets sockets = Sockets::none;
    // Landlock cannot refuse truncation, and no read-only mount does it instead.
    bool truncation_unguarded = false;
    // Nothing keeps a debugger to the command's own processes.
    bool tracing_unguarded = false;
    // In a pid namespace, the processes there that the command must leave alone. Empty outside one.
    std::vector<uint32_t> supervisors;
    // Other runs come and go there, with reapers that cannot be listed.
    bool has_other_runs = false;
};

Result<Program> build_filter(const SyscallPolicy& policy, const Surroundings& surroundings,
                             Architecture architecture);

}  // namespace cordon::helper::seccomp
