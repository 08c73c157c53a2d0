// A policy as a command line gives it: a preset or file, and flags that add to it.
#pragma once

#include "orchestrator/policy/formats/formats.hpp"

namespace cordon {

// A new member must be added to rpc/handover.cpp too.
struct PolicyOptions {
    std::string source = "development";  // empty for srt's defaults
    Format format = Format::native;
    std::vector<std::string> allow_read, allow_write, deny_read, deny_write, variables, hosts, published;
    std::optional<std::string> timeout;
    std::optional<std::string> backend;
    std::optional<int> landlock_abi;
    std::vector<std::string> sockets;
    std::vector<std::string> logins;
    bool trace = false;
    std::optional<std::string> image;
    std::optional<std::string> on_protected;
    bool wasm = false;
    bool is_named = false;  // `source` was given, and is not merely the default
    bool allows_signing = false;
    std::optional<std::string> tool;  // whose grants are the policy, in place of `source`

    bool operator==(const PolicyOptions&) const = default;
};

// Both throw on a mistake.
void add_flags(const PolicyOptions& options, PolicySpec& spec);
std::chrono::milliseconds parse_duration(std::string_view flag, std::string_view text);

}  // namespace cordon
