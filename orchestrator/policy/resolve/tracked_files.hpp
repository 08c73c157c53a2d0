// Finds the hidden files that git tracks, so that it can go on working beside them.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct Tracked {
    std::vector<TrackedFile> files;
    std::vector<std::string> notices;
};

// It reads only what the policy lets the command read.
Tracked find_tracked_files(const Policy& policy);

}  // namespace cordon
