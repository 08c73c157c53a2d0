// The process that watches over one run. As a subreaper it inherits whatever the command leaves
// behind, so it can end that whole tree and no other.
#pragma once

#include "native-helper/supervisor/command.hpp"

namespace cordon::helper {

// `fds` are those of a `run` message. Returns whether the tree is gone.
bool serve_run(const Setting& setting, std::vector<Fd> fds);

}  // namespace cordon::helper
