// Which project a folder belongs to, and where cordon keeps what is that project's.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon {

struct Workspace {
    std::string path;
    std::string state;  // cordon's state folder, canonical
    std::string key;    // the folder's identity, so a new project at an old path inherits nothing
    bool is_work_tree = false;

    // It exists only while something is stored.
    std::string store() const;
    // Relative to the workspace, with .. where need be.
    std::string relative(std::string_view absolute) const;
};

// Lies in the store of a workspace that was a git work tree, since a command can remove its .git.
inline constexpr std::string_view work_tree_marker = "work-tree";

inline constexpr std::string_view undo_folder = "undo";

// Of a folder. It stays the same when that is moved, if the file system records times of birth.
std::string identity_of(const std::string& path);

// `start` is canonical. Throws if there is no state folder.
Workspace find_workspace(const UserContext& owner, const std::string& start);
// All three are canonical. `home` may be empty.
Workspace find_workspace_in(const std::string& state, const std::string& home, const std::string& start);

}  // namespace cordon
