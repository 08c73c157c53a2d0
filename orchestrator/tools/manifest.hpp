// From what a manifest asks for to what that means on this machine.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/tools/tool.hpp"

namespace cordon {

// Expands ~ and follows links now, so that the user is shown what would be granted. It does not look at the
// signature. Throws on a mistake; `name` is for its message.
Tool read_manifest(const Json& manifest, const std::string& name, const UserContext& owner);

// Those that ship with cordon.
std::vector<Tool> builtin_tools(const UserContext& owner);

}  // namespace cordon
