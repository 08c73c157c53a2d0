// Looking at files that a hostile command may have made. Nothing here blocks or reads without bound.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "proto/base/fd.hpp"
#include "proto/base/folders.hpp"

namespace cordon {

// Nothing unless it is a regular file of at most 4 MiB. Throws Shortage, since what it holds may tighten a
// policy.
std::optional<std::string> read_small_file(const std::string& path);
// Nor if a link has appeared on the way since the path was located and judged.
std::optional<std::string> read_located_file(const std::string& canonical);

// Makes what is missing, for the user alone, and follows no link. Returns a handle on the last folder.
Result<Fd> make_folders(const std::string& canonical);

bool is_same_file(const std::string& left, const std::string& right);

// A dangling link exists.
bool exists(const std::string& path);

}  // namespace cordon
