// A policy's command rules, applied to one command line.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct CommandVerdict {
    enum class Kind : uint8_t { sandboxed, excluded, blocked };

    Kind kind = Kind::sandboxed;
    // The rule that blocks or excludes it, or why an excluded command stays in the sandbox after all.
    std::string reason;
    bool may_skip_prompt = false;

    // What to run outside, if it is excluded. The program's path is absolute.
    std::vector<std::string> argv;
    Environment environment;
};

inline constexpr std::array<Named<CommandVerdict::Kind>, 3> verdict_names{{
    {"sandboxed", CommandVerdict::Kind::sandboxed},
    {"excluded", CommandVerdict::Kind::excluded},
    {"blocked", CommandVerdict::Kind::blocked},
}};

// `caller` is the one that the policy was resolved for.
CommandVerdict judge_command(const std::vector<std::string>& argv, const Policy& policy,
                             const UserContext& caller);

}  // namespace cordon
