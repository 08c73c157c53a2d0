// In a new pid namespace the command would always get the same number, so a stale pid file would name it.
#pragma once

#include "proto/base/fd.hpp"

namespace cordon::bwrap {

// For the forked child that makes the mounts.
class ProcessNumbers {
public:
    // While the host's /proc is in sight.
    ProcessNumbers();
    // With every capability in the sandbox. It does nothing where the kernel does not allow it.
    // `first_process` is the sandbox's, as the /proc that is in sight numbers it.
    void start_at_random(pid_t first_process) const;

private:
    Fd last_;
    std::string chosen_;
};

}  // namespace cordon::bwrap
