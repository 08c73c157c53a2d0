// git checks a path when it enters the index, and trusts the file afterwards. So a forged index could make a
// checkout write a hook, or a file outside the work tree. The format is in gitformat-index(5).
#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "proto/base/result.hpp"

namespace cordon {

// Whether it is relative, and passes neither .. nor .git.
bool stays_in_work_tree(std::string_view path);

inline constexpr size_t sha256_name_size = 32;

// The bytes of an object's name in a repository with these settings.
size_t object_name_size(std::string_view settings);

// What it stages, without the stat data that any `git status` may refresh. Empty if it is no index.
std::string staged_in_git_index(std::string_view text);

// An entry that is a regular file or a link, in no conflict and not left out of a sparse checkout.
struct StagedFile {
    std::string path;
    std::string object;  // its name, in bytes
    bool is_executable = false;
    bool is_link = false;
    // Of the file in the work tree when git last looked, each cut to 32 bits.
    uint32_t changed = 0, modified = 0, inode = 0, user = 0, group = 0, size = 0;
};

// Those at or beneath the `wanted` paths, which are sorted.
std::vector<StagedFile> files_in_git_index(std::string_view text, size_t name_size,
                                           std::span<const std::string> wanted);

// What git would not take for an index at all is harmless.
Status check_git_index(std::string_view text, size_t name_size);

}  // namespace cordon
