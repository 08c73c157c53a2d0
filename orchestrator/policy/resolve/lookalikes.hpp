// A rule for "Cle" says nothing about "cle", though whoever wrote it may not see a difference.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"
#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon {

// One for each of the user's path rules that names nothing, where a name exists that differs only in letter
// case or in how its characters are encoded.
std::vector<std::string> lookalike_notices(const PolicySpec& spec, const UserContext& caller);

}  // namespace cordon
