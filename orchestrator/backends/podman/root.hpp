// Turns a new container's root into a sandbox's, before any command runs.
#pragma once

#include "orchestrator/backends/bwrap/populate.hpp"

namespace cordon::podman {

// Enters the namespace for good, so it is for a forked child. Errors are as for bwrap::populate.
// Mount points are made in the container's own layer, which podman discards.
Result<bwrap::PopulatedRoot> populate(int mount_namespace, bwrap::Plan plan, std::span<const Glob> hidden,
                                      std::string_view helper);

}  // namespace cordon::podman
