// Finds the secret parts of a text by a regular expression.
#pragma once

#include <vector>

#include "proto/base/result.hpp"

namespace cordon {

// The message follows the name of the key that holds the pattern.
Status check_extraction(const std::string& pattern);

// The first group of each match, in order, but for empty ones.
Result<std::vector<std::string_view>> extract(const std::string& pattern, std::string_view text);

}  // namespace cordon
