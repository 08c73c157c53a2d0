// Which of the caller's variables a command gets.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

// A login in a URL, a private key, or a token with a well-known prefix.
bool looks_like_a_secret(std::string_view value);

// That, a password's name, or a secret parameter or login anywhere in the value.
bool holds_a_secret(std::string_view name, std::string_view value);

// A name given in full beats any pattern; between equals, withholding wins. `rules.set` is not applied.
Environment inherited_environment(const EnvironmentRules& rules, const Environment& callers);

// Adds one setting as `git -c` would.
void add_git_setting(Environment& environment, std::string_view key, std::string_view value);

}  // namespace cordon
