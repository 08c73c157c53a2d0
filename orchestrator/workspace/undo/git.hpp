// What undo must know of git. Pure.
#pragma once

#include <string_view>

namespace cordon::undo {

// If `path` is shaped like an object or a pack, also one of git-lfs: the git folder that it would belong to.
// Otherwise empty. The user's later commits may need it, and its name says what it holds.
std::string_view git_folder_of_object(std::string_view path);
// Whether it is shaped like a folder in which git keeps those.
bool could_hold_git_objects(std::string_view path);

}  // namespace cordon::undo
