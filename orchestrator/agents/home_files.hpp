// An agent's files in a private home, seen from outside. A command may have made anything of them.
#pragma once

#include "orchestrator/agents/plan.hpp"

namespace cordon::agents {

// TOML if the name says so, and otherwise JSON. A message never quotes the text, which may be secret.
Result<Json> parse_document(std::string_view path, std::string_view text);

// An empty object if nothing is there, and nothing if what is there is not such a file.
std::optional<Json> read_document(const std::string& home, const std::string& path);
void write_document(const std::string& home, const std::string& path, const Json& document);

// Makes the agent's folders, and brings its settings up to date with the user's. What the agent has changed
// in them stays, until the user changes the same setting. Throws on trouble.
void furnish_home(const Profile& profile, const Plan& plan, const Policy& policy);

}  // namespace cordon::agents
