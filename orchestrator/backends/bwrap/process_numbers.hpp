// In a new pid namespace the command would always get the same number, so a stale pid file would name it.
#pragma once

#include "proto/base/fd.hpp"

namespace cordon::bwrap {

// For the forked child that makes the mounts.
class ProcessNumbers {
public:
    // While the host's /proc is in sight.
    ProcessNumbers();
    // Once the sandbox's is, with every capability there. It does nothing where the kernel does not allow it.
    void start_at_random() const;

private:
    Fd last_;
    std::string chosen_;
};

}  // namespace cordon::bwrap
