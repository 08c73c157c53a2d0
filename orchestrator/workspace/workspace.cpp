#include "orchestrator/workspace/workspace.hpp"

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

Workspace at(const std::string& path, const std::string& state) {
    return {path, state, identity_of(path), exists(join_path(path, ".git"))};
}

}  // namespace

std::string identity_of(const std::string& path) {
    struct stat status{};
    ::stat(path.c_str(), &status);
    // Inode numbers are used again. Without a time of birth, only the path can tell two folders apart.
    const uint64_t born = platform::birth_time(path);
    return concat(status.st_ino, "-", born != 0 ? concat(born) : sha256_hex(path).substr(0, 16));
}

std::string Workspace::store() const {
    return concat(state, "/workspaces/", key);
}

std::string Workspace::relative(std::string_view absolute) const {
    if (absolute == path) return ".";
    std::string up;
    std::string_view common = path;
    for (; !is_within(absolute, common); common = parent_of(common)) up += "../";
    return concat(up, relative_to(absolute, common));
}

Workspace find_workspace(const UserContext& owner, const std::string& start) {
    return find_workspace_in(locate(or_throw(state_folder(owner))).path,
                             owner.home.empty() ? "" : locate(owner.home).path, start);
}

Workspace find_workspace_in(const std::string& state, const std::string& home, const std::string& start) {
    // The outermost work tree, which no .git that a command makes further down can change.

    std::string project = find_project(start, home);
    if (project.empty()) project = start;
    if (exists(state + "/workspaces")) {
        for (std::string folder = start; folder != "/" && !is_within(home, folder);
             folder = parent_of(folder)) {
            Workspace known = at(folder, state);
            const bool is_meant = folder == start || folder == project;
            if (exists(is_meant ? known.store() : join_path(known.store(), work_tree_marker))) return known;
        }
    }
    return at(project, state);
}

}  // namespace cordon
