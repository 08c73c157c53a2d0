// Finds and reads the user's settings files on the host.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/policy/tool_settings/table.hpp"
#include "proto/rules/links.hpp"

namespace cordon::tool_settings {

struct UserFile {
    std::string path;       // as the tool would open it
    std::string usual;      // the table's path that it is, or stands for
    std::string chosen_by;  // the variable that names it, if any
    Location location;
};

// Those of the table's `paths` that exist, or else the file that one of the tool's variables names.
std::vector<UserFile> find_files(const Tool& tool, std::span<const std::string> paths,
                                 const UserContext& caller);

// What a path of the table's means on the host.
std::string host_path(std::string_view usual, const UserContext& caller);

// Whether a command could have written it, or a link on the way. `granted` holds no denials.
bool could_be_planted(const Location& location, const PathRules& granted, const std::string& project);

Result<Json> read_settings(const Tool& tool, const UserFile& file);

}  // namespace cordon::tool_settings
