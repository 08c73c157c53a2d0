// One entry of `commands.blocked`, and the search for it in a command line.
#pragma once

#include <array>

#include "orchestrator/policy/commands/shell/wrappers.hpp"
#include "proto/base/result.hpp"

namespace cordon {

class BlockedPattern {
public:
    // A failure's message completes "the pattern …".
    static Result<BlockedPattern> parse(std::string_view text);

    // Takes the invocations of one command line in order. True at the one that completes the pattern.
    bool advance(const shell::Invocation& invocation);

private:
    std::vector<shell::Command> steps_;
    // For each depth, bit n says that steps 0 to n have just been seen.
    std::array<uint32_t, shell::deepest + 1> progress_{};
};

}  // namespace cordon
