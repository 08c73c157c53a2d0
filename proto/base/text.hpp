// Small string tools.
#pragma once

#include <algorithm>
#include <concepts>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace cordon {

// Not inline: g++ 12 then warns wrongly about the strings that it builds.
void append(std::string& to, std::string_view text);

template <std::integral Number>
void append(std::string& to, Number number) {
    if constexpr (std::same_as<Number, char>) {
        to.push_back(number);
    } else {
        to.append(std::to_string(number));
    }
}

template <typename... Parts>
std::string concat(const Parts&... parts) {
    std::string whole;
    (append(whole, parts), ...);
    return whole;
}

template <typename Range>
std::string join(const Range& parts, std::string_view separator) {
    std::string whole;
    std::string_view before;
    for (const auto& part : parts) {
        whole.append(std::exchange(before, separator)).append(part);
    }
    return whole;
}

template <typename Range, typename Value>
bool contains(const Range& range, const Value& value) {
    return std::find(std::begin(range), std::end(range), value) != std::end(range);
}

// Empty pieces are dropped.
std::vector<std::string_view> split(std::string_view text, char separator);
std::string_view trim(std::string_view text);
std::string ascii_lower(std::string_view text);
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);

bool is_utf8(std::string_view text);
// Without the start of a character that was cut off at its end.
std::string_view whole_characters(std::string_view text);

// Safe for a terminal or a log line: controls, direction overrides and stray bytes become \xNN.
std::string printable(std::string_view text);
// In double quotes, and cut short where a message would drown in it.
std::string quote(std::string_view text);

// `; did you mean "x"?` if one of `known` is close to `word`, else nothing.
std::string suggestion(std::string_view word, std::span<const std::string_view> known);

std::string to_hex(std::string_view bytes);
std::string to_base64(std::string_view bytes);
std::optional<std::string> from_base64(std::string_view text);

}  // namespace cordon
