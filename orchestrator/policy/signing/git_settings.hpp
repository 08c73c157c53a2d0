// git's settings as git would put them together for the project, read without running it.
#pragma once

#include "orchestrator/policy/resolve/suspect_places.hpp"
#include "proto/rules/git/config.hpp"

namespace cordon {

// The global ones, with their includes in place. Of the conditions only gitdir counts, judged by the
// project's own path: a command chooses the branch, the remotes and where a .git file leads. Fails if a
// command could have written one of the files.
Result<std::vector<GitSetting>> users_git_settings(const UserContext& user, const SuspectPlaces& suspect);

// Where the project's HEAD is, by what a command may have written. It need not exist.
std::string git_folder_of(const std::string& project);
// The repository's own, which are not to be trusted.
std::vector<GitSetting> projects_git_settings(const std::string& project);

// The last value of a key such as gpg.ssh.program, in lower case; empty if it has none.
std::string value_of(const std::vector<GitSetting>& settings, std::string_view key);

}  // namespace cordon
