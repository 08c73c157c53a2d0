// What held for a run, as measured by the processes that applied it.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "orchestrator/backends/gap.hpp"

namespace cordon {

struct Enforcement {
    std::string backend;
    bool namespaces = false;
    bool pivot_root = false;
    bool bind_mounts = false;
    bool landlock = false;
    int landlock_abi = 0;
    bool seccomp = false;
    bool capability_drop = false;
    std::string guard;      // "broker" or "mounts"
    std::string limits;     // "cgroup" or "rlimit"; empty if the policy has none
    std::vector<Gap> gaps;  // what the policy asks for and nothing guards
};

struct Usage {
    std::chrono::microseconds cpu{};
    uint64_t peak_memory = 0;
};

}  // namespace cordon
