// TOML as a Json tree, so that it is read, and its mistakes are named, like the other formats.
#pragma once

#include "proto/json/value.hpp"

namespace cordon {

// False for what parse_json explains better, such as an empty file or UTF-16.
bool looks_like_toml(std::string_view text);

// A message starts with "NAME:LINE: ". Dates and fractions become null, as nothing here takes them.
Result<Json> parse_toml(std::string_view text, std::string_view name);

}  // namespace cordon
