// git checks a path when it enters the index, and trusts the file afterwards. So a forged index could make a
// checkout write a hook, or a file outside the work tree. The format is in gitformat-index(5).
#pragma once

#include "proto/base/result.hpp"

namespace cordon {

// Whether it is relative, and passes neither .. nor .git.
bool stays_in_work_tree(std::string_view path);

inline constexpr size_t sha256_name_size = 32;

// The bytes of an object's name in a repository with these settings.
size_t object_name_size(std::string_view settings);

// What it stages, without the stat data that any `git status` may refresh. Empty if it is no index.
std::string staged_in_git_index(std::string_view text);

// What git would not take for an index at all is harmless.
Status check_git_index(std::string_view text, size_t name_size);

}  // namespace cordon
