// The bounds of a policy that sets none: above what builds need, and below what takes the machine down.
#pragma once

#include <cstdint>

namespace cordon {

struct UsualLimits {
    uint64_t temporary_bytes;      // of /tmp
    uint64_t shared_memory_bytes;  // of /dev/shm
    uint64_t processes;
};

// For this machine's memory.
const UsualLimits& usual_limits();

}  // namespace cordon
