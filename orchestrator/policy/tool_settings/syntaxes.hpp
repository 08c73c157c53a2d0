// What syntax.hpp chooses among. The text has no byte order mark, and its lines end in \n alone.
#pragma once

#include "orchestrator/policy/tool_settings/syntax.hpp"

namespace cordon::tool_settings {

struct Line {
    size_t number = 0;
    size_t indent = 0;
    std::string_view text;  // trimmed, and not empty
};
// Without blank lines, and those that start with one of `comment_marks`.
std::vector<Line> lines_of(std::string_view text, std::string_view comment_marks);

// Of any kind, where `parse_json` wants an object.
std::optional<Json> json_value(std::string_view text);
// Takes a string in JSON's double quotes off the front of `text`.
std::optional<std::string> take_quoted(std::string_view& text);
std::string in_quotes(std::string_view text);

Result<Json> parse_npmrc(std::string_view text);
std::string format_npmrc(const Json& settings);
Result<Json> parse_yarnrc(std::string_view text);
std::string format_yarnrc(const Json& settings);
// Python's. A value is the list of its lines.
Result<Json> parse_ini(std::string_view text);
std::string format_ini(const Json& settings);
// A key, the separator and a value on each line.
Result<Json> parse_pairs(std::string_view text, char separator);
std::string format_pairs(const Json& settings, char separator);
// By machine, an object with its login and password.
Result<Json> parse_netrc(std::string_view text);

std::string format_toml(const Json& settings);
// Nested maps and lists of one-line values, which is what tools write.
Result<Json> parse_yaml(std::string_view text);
// Elements and their text, without attributes.
Result<Json> parse_xml(std::string_view text);
std::string format_xml(const Json& settings);

}  // namespace cordon::tool_settings
