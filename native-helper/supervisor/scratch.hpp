// The folder that stands in for private mounts. It is the supervisor's, so that it goes even if the engine is
// killed.
#pragma once

#include "proto/fd.hpp"

namespace cordon::helper {

// Fails if the name is taken.
Result<Fd> make_scratch(const std::string& path);
// For once no command is left. It follows no link.
void remove_scratch(const std::string& path, const Fd& folder);

}  // namespace cordon::helper
