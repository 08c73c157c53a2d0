// Takes what looks secret out of text that is about to be kept. A guard against accidents.
#pragma once

#include <span>

#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon {

inline constexpr std::string_view redaction_mark = "[redacted]";

class Redactor {
public:
    // The values of the secret-looking variables in `known` are taken out wherever they stand.
    explicit Redactor(const Environment& known);

    // A message, a path or a shell script.
    std::string text(std::string_view text) const;
    // One word of a command, in the light of those before it.
    std::string argument(std::span<const std::string> argv, size_t index) const;

private:
    std::vector<std::string> values_;  // in lower case, as they would stand in a host name
};

}  // namespace cordon
