// Paths as text. Unless said otherwise they are absolute and canonical: no ".", ".." or extra slashes.
#pragma once

#include <string>
#include <string_view>

namespace cordon {

// Whether `path` is `tree` or lies beneath it, by whole components.
bool is_within(std::string_view path, std::string_view tree);
bool is_beneath(std::string_view path, std::string_view tree);

// The parent of "/" is "/".
std::string_view parent_of(std::string_view path);
std::string_view base_name(std::string_view path);

// The deepest that both are within.
std::string_view common_folder(std::string_view path, std::string_view other);

// An absolute `name` stands for itself.
std::string join_path(std::string_view folder, std::string_view name);

// What follows `tree` in a path within it, without a leading slash.
std::string_view relative_to(std::string_view path, std::string_view tree);

// By the text alone, without ".", ".." and extra slashes.
std::string normal_path(std::string_view path);

// Within /proc or /dev, but not /dev/shm. It need not be canonical.
bool is_kernel_path(std::string_view path);

// Sorts each folder directly before all that is beneath it.
struct TreeOrder {
    using is_transparent = void;
    bool operator()(std::string_view left, std::string_view right) const;
};

}  // namespace cordon
