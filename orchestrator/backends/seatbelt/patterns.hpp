// Paths and globs as Seatbelt's regular expressions. They serve denials only, so in doubt they match more.
#pragma once

#include <string>
#include <string_view>

namespace cordon::seatbelt {

inline constexpr std::string_view any_folders = "(/[^/]+)*";
inline constexpr std::string_view and_beneath = "(/|$)";

// The start of an expression for what begins with this canonical path.
std::string starting_at(std::string_view path);

// One name of a glob. Case is ignored, as the usual volumes ignore it.
std::string name_pattern(std::string_view glob);

}  // namespace cordon::seatbelt
