// The process that watches over one run. As a subreaper it inherits whatever the command leaves
// behind, so it can end that whole tree and no other.
#pragma once

#include "proto/control.hpp"
#include "proto/helper_policy.hpp"

namespace cordon::helper {

// `fds` are those of a `run` message, and `proc` is the /proc folder. Returns whether the tree is gone.
bool serve_run(const HelperPolicy* policy, int proc, std::vector<Fd> fds);

}  // namespace cordon::helper
