// Secrets at rest.
#pragma once

#include "orchestrator/policy/spec.hpp"

namespace cordon {

enum class Prompting : uint8_t { never, on_the_terminal };

// May block for long. Throws, naming the cause, unless it has every one. Audits the reading.
SecretValues read_secrets(const Caller& owner, const std::set<std::string>& names, Prompting prompting);

}  // namespace cordon
