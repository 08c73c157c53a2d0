// The process that watches over one run. As a subreaper it inherits whatever the command leaves
// behind, so it can end that whole tree and no other.
#pragma once

#include "native-helper/supervisor/command.hpp"

namespace cordon::helper {

// Gets ready, and then waits on `orders` for a `run` message. It exits with 0 if the tree is gone.
[[noreturn]] void serve_run(const Setting& setting, Fd orders, bool expects_other_runs);

}  // namespace cordon::helper
