// The tools that are installed, with their grants. All of this throws, naming the cause.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/tools/tool.hpp"

namespace cordon {

// By id, revoked ones too. Built-in ones that are new in this release are recorded first.
using Tools = std::map<std::string, Tool>;
Tools read_tools(const UserContext& owner);

// Throws if it is unknown or revoked.
Tool granted_tool(const UserContext& owner, const std::string& id);

// Why the user must be asked before `wanted` is installed; empty if it is the same signer's and asks no more.
std::string reason_to_ask(const Tools& installed, const Tool& wanted, const UserContext& owner);

// Replaces its grants. Unless the user `has_agreed`, it must still be one that needs no asking.
void install_tool(const UserContext& owner, const Tool& tool, bool has_agreed);
void revoke_tool(const UserContext& owner, const std::string& id);

// As the file has them.
Json to_json(const Tools& tools);

}  // namespace cordon
