// What an agent's profile adds to the policy that the user has asked for.
#pragma once

#include "orchestrator/agents/profile.hpp"
#include "orchestrator/policy/resolve/private_home.hpp"

namespace cordon::agents {

struct PlannedSettings {
    std::string path;
    // Each overrides those before it.
    Json defaults = Json::object();
    Json users = Json::object();  // without credentials
    Json set = Json::object();
};

// What is left to do once the sandbox is open.
struct Plan {
    std::vector<std::string> command;  // less the user's arguments
    std::vector<HomeEntry> entries;
    std::vector<PlannedSettings> settings;
    std::string first_key;  // the variable that holds its placeholder, if one is set
    std::string base_url;   // the first that is set
    std::string url_file;   // in the private home; an address to open appears there
};

// Throws if the agent is not installed, or if its state would not be private.
Plan add_agent(const Profile& profile, const UserContext& caller, PolicySpec& spec);

}  // namespace cordon::agents
