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

// What to run outside for `argv` under the entry with these words, or why it stays inside.
Result<OutsideCommand> exclude(std::span<const std::string> argv, std::span<const std::string> entry,
                               const Policy& policy, const Caller& caller);

}  // namespace cordon
