// Carries out a plan's steps and pins in a new mount namespace, before any command runs.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"
#include "proto/base/fd.hpp"

namespace cordon::bwrap {

struct PopulatedRoot {
    std::vector<std::string> unguarded;
    bool has_bash = true;     // an image may not
    std::vector<Fd> handles;  // for the engine
};

// Enters the namespace for good, so it is for a forked child. An error with ELOOP means that a link
// has appeared on a planned path.
// Returns the paths that could not be guarded because they had vanished.
Result<std::vector<std::string>> populate(int mount_namespace, const Plan& plan);

}  // namespace cordon::bwrap
