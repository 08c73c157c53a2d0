// The logins in a tool's settings, as the tool would send them. Pure.
#pragma once

#include "orchestrator/policy/network/login_scope.hpp"
#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/policy/tool_settings/table.hpp"

namespace cordon::tool_settings {

struct Login {
    LoginScope scope;
    std::string authorization;  // the header's value
    std::string user;           // of a Basic login
    std::string secret;         // its password, or a token
    Environment stand_ins;      // for a tool that will not ask without a token of its own
};

// `files` are all of the tool's, as one may name a registry and another hold its token. `variables` are those
// that a value may refer to, as in ${NPM_TOKEN}.
std::vector<Login> logins_in(const Tool& tool, std::span<const Json> files, const Environment& variables);

}  // namespace cordon::tool_settings
