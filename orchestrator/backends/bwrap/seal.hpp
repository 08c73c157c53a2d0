// Checks bwrap's mounts and applies a plan's seals and pins, before any command runs.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"

namespace cordon::bwrap {

// Enters the namespace for good, so it is for a forked child. An error with ESTALE means that files
// changed since the plan was made, and `changed` gets the granted paths that did.
Status seal_namespace(int mount_namespace, const Plan& plan, std::vector<std::string>& changed);

}  // namespace cordon::bwrap
