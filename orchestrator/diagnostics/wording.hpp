// The one place where reasons, remedies and gaps become words. Nothing reads those words back.
#pragma once

#include "orchestrator/backends/gap.hpp"
#include "orchestrator/policy/remedy.hpp"
#include "proto/rules/reason.hpp"

namespace cordon {

std::string in_words(const Reason& reason);
// Empty if there is none.
std::string in_words(const Remedy& remedy);
std::string in_words(const Gap& gap);
std::vector<std::string> in_words(std::span<const Gap> gaps);

// What follows "allow with" at the end of a denial's line; empty if there is no remedy.
std::string offer(const Remedy& remedy);

// The `cordon allow` that does the same for good; empty if there is none.
std::string saving_command(const Remedy& remedy);

}  // namespace cordon
