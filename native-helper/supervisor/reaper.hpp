// The process that watches over one run. As a subreaper it inherits whatever the command leaves
// behind, so it can end that whole tree and no other.
#pragma once

#include "native-helper/supervisor/command.hpp"

namespace cordon::helper {

// Gets ready, and then waits on `orders` for a `run` message. Returns whether the tree is gone.
bool serve_run(const Setting& setting, Fd orders, bool expects_other_runs);

}  // namespace cordon::helper
