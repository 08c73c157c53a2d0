// The folder that stands in for private mounts. The supervisor removes it, so that it goes even if the engine
// is killed; and the engine, if the supervisor is.
#pragma once

#include "proto/base/fd.hpp"

namespace cordon {

// Fails if the name is taken.
Result<Fd> make_scratch(const std::string& path);
// For once no command is left. It follows no link.
void remove_scratch(const std::string& path, const Fd& folder);
// Does nothing unless it is there, and a folder of ours.
void remove_abandoned_scratch(const std::string& path);

}  // namespace cordon
