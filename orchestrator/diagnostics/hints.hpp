// Turns what the broker saw into what the user is told.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/policy.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

struct CountedDenial {
    control::Denial denial;
    size_t count = 1;
};

// One for each: nothing for a harmless probe, or for what would have failed outside too. It looks up paths
// that a command chose, and so can block.
std::vector<std::optional<Violation>> violations_for(std::span<const CountedDenial> denials,
                                                     const Policy& policy);

// What an allowance must name for `path` to be written: itself if it exists, or else its folder.
std::string path_to_allow_writing(const std::string& path);

// `kind` is read, write or socket. None if it would take a folder that holds much else, such as `home`.
Remedy remedy_for_path(DenialKind kind, const std::string& path, const std::string& home);

// Under a tool no flag allows anything, so a remedy that is one is replaced by the grant that is missing.
// Nothing changes if `tool` is empty.
void name_missing_grant(Violation& violation, const std::string& tool);
// Whether it is a tool's look at the system's settings, which most programs take and do without.
bool is_tools_probe(const Violation& violation);

// The kinds of violation that a run under `policy` would notice.
std::vector<std::string> observed_kinds(const Policy& policy);

}  // namespace cordon
