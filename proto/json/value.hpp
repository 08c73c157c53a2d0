// A JSON tree that remembers the line of each value, read and written.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "proto/base/result.hpp"

namespace cordon {

struct Json {
    enum class Kind : uint8_t { null, boolean, number, string, array, object };

    Kind kind = Kind::null;
    std::string text;         // a string's content, or the spelling of a number or boolean
    std::vector<Json> items;  // elements or members
    std::string key;          // if this is a member
    size_t line = 0;

    static Json array() { return leaf(Kind::array, {}); }
    static Json object() { return leaf(Kind::object, {}); }
    static Json boolean(bool value) { return leaf(Kind::boolean, value ? "true" : "false"); }
    static Json integer(int64_t value) { return leaf(Kind::number, std::to_string(value)); }
    static Json count(uint64_t value) { return integer(static_cast<int64_t>(value)); }
    static Json leaf(Kind kind, std::string_view text);
    // A string, or {"base64": …} if the bytes are not UTF-8.
    static Json bytes(std::string_view value);

    template <typename Range>
    static Json list(const Range& strings) {
        Json all = array();
        for (const auto& each : strings) all.add(bytes(each));
        return all;
    }

    Json& add(Json element);
    Json& set(std::string_view name, Json member) &;
    Json&& set(std::string_view name, Json member) && { return std::move(set(name, std::move(member))); }
    const Json* find(std::string_view name) const;
};

inline constexpr size_t json_nesting_limit = 32;
// A value takes fifty times as much memory as its shortest spelling.
inline constexpr size_t json_value_limit = 500'000;

// As people write it, it may have a byte order mark, comments and trailing commas.
enum class JsonDialect : uint8_t { as_people_write, strict };

// Duplicate keys are errors.
// A message starts with "NAME:LINE: ".
Result<Json> parse_json(std::string_view text, std::string_view name,
                        JsonDialect dialect = JsonDialect::as_people_write);

enum class JsonLayout : uint8_t { one_line, indented };
std::string to_text(const Json& value, JsonLayout layout = JsonLayout::one_line);

}  // namespace cordon
