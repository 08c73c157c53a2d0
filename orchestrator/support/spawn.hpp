// Starts a program that gets nothing of this process's but what it is given.
#pragma once

#include <sys/types.h>

#include <span>
#include <string>
#include <vector>

#include "proto/base/result.hpp"

namespace cordon {

// In a new session and in /, with default signals, and `descriptors[n]` as its descriptor n and no others.
// An error has a number only if starting the program was tried.
Result<pid_t> spawn_apart(std::vector<std::string> argv, std::vector<std::string> environment,
                          std::span<const int> descriptors);

// For exec; they point into `words`, and end with a null.
std::vector<char*> pointers_to(std::vector<std::string>& words);

}  // namespace cordon
