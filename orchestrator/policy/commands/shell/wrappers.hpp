// Programs that run another: shells, eval, sudo and the like.
#pragma once

#include <optional>
#include <span>

#include "orchestrator/policy/commands/shell/script.hpp"

namespace cordon::shell {

using Words = std::span<const std::string>;

// The STRING of `sh -c STRING`.
std::optional<std::string_view> shell_string(Words words);

// Whether its arguments are another command.
bool is_wrapper(Words words);

struct Invocation {
    // The words as written, then from each wrapped program on: `sudo nice make`, `nice make`, `make`.
    std::vector<Words> layers;
    std::span<const Redirection> redirections;
    bool defines_function = false;
    Joint joint = Joint::first;
    size_t depth = 0;  // at most `deepest`
};

// Visits `argv` and every command that its text shows it would run.
void for_each_invocation(Words argv, const std::function<void(const Invocation&)>& visit);

}  // namespace cordon::shell
