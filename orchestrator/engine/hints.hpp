// Turns what the broker saw into what the user is told.
#pragma once

#include "orchestrator/engine/result.hpp"
#include "orchestrator/policy/policy.hpp"
#include "proto/control.hpp"

namespace cordon {

// Nothing for a harmless probe, or for what would have failed outside too.
std::optional<Violation> violation_for(const control::Denial& denial, const Policy& policy);

// What an allowance must name for `path` to be written: itself if it exists, or else its folder.
std::string path_to_allow_writing(const std::string& path);

// `kind` is read, write or socket.
std::string hint_for_path(std::string_view kind, const std::string& path);

// The kinds of violation that a run under `policy` would notice.
std::vector<std::string> observed_kinds(const Policy& policy);

}  // namespace cordon
