// The conditions under which a command may leave the sandbox. This is a security boundary.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// The leading words that an entry of `commands.excluded` stands for. A failure completes "the entry …".
Result<std::vector<std::string>> parse_excluded(std::string_view entry);

// Fails unless `allowUnsandboxed` comes from a file that no command could have written.
Status check_unsandboxed_allowed(const Policy& policy);

struct OutsideCommand {
    std::vector<std::string> argv;
    Environment environment;
};

// Whether one simple command is the entry's.
bool matches_excluded(const CommandPattern& entry, std::span<const std::string> words);

// What to run outside for `argv` under that entry, or why it stays inside.
Result<OutsideCommand> exclude(std::span<const std::string> argv, const CommandPattern& entry,
                               const Policy& policy, const UserContext& caller);

}  // namespace cordon
