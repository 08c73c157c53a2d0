// What cordon knows of a coding agent. policies/agent.schema.json explains each member.
#pragma once

#include "orchestrator/policy/network/network.hpp"
#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::agents {

// Paths are relative to the home folder, and lie in its dot-entries.

struct Key {
    std::string variable;
    std::string base_url;  // a variable
    std::vector<HostPattern> hosts;
    std::map<std::string, Json> defaults;  // by settings file
};

struct SettingsFile {
    std::string path;
    std::vector<std::string> keep, drop, named;
    Json set;
};

struct LoginFile {
    std::string path;
    Json shape;  // see documents.hpp
};

// A variable that gives a folder or file another place.
struct Move {
    std::string variable;
    std::string usual;
    std::string beneath;  // the variable's folder
};

struct Profile {
    std::string name;
    std::string file;  // empty for one that is built in
    std::string program;
    std::vector<std::string> installed_in;
    std::vector<std::string> arguments;
    Environment environment;
    std::vector<HostPattern> hosts;
    std::vector<std::string> unreported_hosts;
    std::vector<Key> keys;
    std::vector<std::string> state, shown, skills;
    std::vector<Move> moves;
    std::vector<SettingsFile> settings;
    std::vector<LoginFile> logins;

    // Where the agent has it when it runs outside.
    std::string hosts_path(const std::string& path, const UserContext& caller) const;
};

bool has_profile(const std::string& name, const UserContext& caller);
// Sorted.
std::vector<std::string> profile_names(const UserContext& caller);
// The user's own comes before one that is built in. Throws on a mistake.
Profile load_profile(const std::string& name, const UserContext& caller);

}  // namespace cordon::agents
