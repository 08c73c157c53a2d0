// policies/tool-settings.json, which explains each member.
#pragma once

#include "orchestrator/policy/tool_settings/syntax.hpp"

namespace cordon::tool_settings {

enum class LoginStyle : uint8_t { urls, python, npm, yarn, bun, cargo, maven, netrc };

struct Tool {
    std::string name;
    Syntax syntax = Syntax::npmrc;
    LoginStyle logins = LoginStyle::urls;
    std::vector<std::string> paths, login_paths, chosen_by, variables;
    std::vector<std::string> keep, drop, named, certificates;
};

const std::vector<Tool>& tools();
// It must be in the table.
const Tool& tool_named(std::string_view name);

}  // namespace cordon::tool_settings
