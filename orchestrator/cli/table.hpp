// Lists for people to read.
#pragma once

#include <chrono>
#include <string>
#include <vector>

namespace cordon::cli {

using Row = std::vector<std::string>;

// Safe for a terminal. Nothing if there is only the heading.
std::string table(std::vector<Row> rows);

// Such as 45s, 12m or 3h.
std::string rough_duration(std::chrono::milliseconds length);

// To stdout. Returns the exit code for success.
int print(std::string_view text);

}  // namespace cordon::cli
