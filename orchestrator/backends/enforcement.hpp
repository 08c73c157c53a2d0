// What held for a run, as measured by the processes that applied it.
#pragma once

#include <string>
#include <vector>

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
    std::vector<std::string> gaps;  // what the policy asks for and nothing guards
};

}  // namespace cordon
