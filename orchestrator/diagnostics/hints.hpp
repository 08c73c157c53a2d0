// Turns what the broker saw into what the user is told.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/policy.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

// Nothing for a harmless probe, or for what would have failed outside too.
std::optional<Violation> violation_for(const control::Denial& denial, const Policy& policy);

// What an allowance must name for `path` to be written: itself if it exists, or else its folder.
std::string path_to_allow_writing(const std::string& path);

// `kind` is read, write or socket. Empty if it would take a folder that holds much else, such as `home`.
std::string hint_for_path(std::string_view kind, const std::string& path, const std::string& home);

// Under a tool no flag allows anything, so a hint that names one is replaced by the grant that is missing.
// Nothing changes if `tool` is empty.
void name_missing_grant(Violation& violation, std::string_view tool);
Violation lacking_grant(Violation violation, std::string_view tool, std::string_view capability,
                        std::string_view subject);
// Whether it is a tool's look at the system's settings, which most programs take and do without.
bool is_tools_probe(const Violation& violation);

// The kinds of violation that a run under `policy` would notice.
std::vector<std::string> observed_kinds(const Policy& policy);

}  // namespace cordon
