// Carries out a plan's steps and pins in a new mount namespace, before any command runs.
#pragma once

#include <map>

#include "orchestrator/backends/bwrap/plan.hpp"
#include "proto/base/fd.hpp"

namespace cordon::bwrap {

struct PopulatedRoot {
    std::vector<std::string> unguarded;
    bool has_bash = true;     // an image may not
    std::vector<Fd> handles;  // for the engine
};

// What can be done for a plan while bwrap is still making the sandbox's root.
struct HeadStart {
    Fd mount_namespace;               // that it is for; nothing if it could not be had
    std::map<const Step*, Fd> trees;  // copies of the host's, not yet attached
};

// Enters the sandbox's user namespace for good. Whatever fails here is left for `populate`.
HeadStart take_head_start(pid_t first_process, const Plan& plan);

// Enters the namespace for good, so it is for a forked child. An error with ELOOP means that a link
// has appeared on a planned path.
// Returns the paths that could not be guarded because they had vanished.
Result<std::vector<std::string>> populate(int mount_namespace, const Plan& plan, HeadStart ahead = {});

}  // namespace cordon::bwrap
