#include "orchestrator/tools/canonical_json.hpp"

#include <array>
#include <charconv>
#include <cmath>
#include <map>

namespace cordon {
namespace {

std::string canonical_string(std::string_view text) {
    constexpr std::string_view escaped = "\"\\\b\f\n\r\t";
    constexpr std::string_view letters = "\"\\bfnrt";
    std::string out = "\"";
    for (const char& byte : text) {
        if (const size_t at = escaped.find(byte); at != std::string_view::npos) {
            out += concat('\\', letters[at]);
        } else if (static_cast<uint8_t>(byte) < ' ') {
            out += concat("\\u00", to_hex({&byte, 1}));
        } else {
            out += byte;
        }
    }
    return out + '"';
}

// ECMAScript's Number::toString.
std::string canonical_number(std::string_view spelling) {
    double number = 0;
    std::from_chars(spelling.begin(), spelling.end(), number);
    if (number == 0) return "0";
    std::array<char, 32> buffer{};
    const std::string shortest(
        buffer.data(),
        std::to_chars(buffer.begin(), buffer.end(), std::abs(number), std::chars_format::scientific).ptr);
    const std::string mantissa = shortest.substr(0, shortest.find('e'));
    const int exponent = std::stoi(shortest.substr(mantissa.size() + 1));
    const std::string_view sign = number < 0 ? "-" : "";
    if (exponent > 20 || exponent < -6) return concat(sign, mantissa, exponent > 0 ? "e+" : "e", exponent);

    std::string digits = mantissa;
    std::erase(digits, '.');
    if (exponent < 0) return concat(sign, "0.", std::string(static_cast<size_t>(-exponent) - 1, '0'), digits);
    const size_t whole = static_cast<size_t>(exponent) + 1;
    if (whole < digits.size()) return concat(sign, digits.insert(whole, "."));
    return concat(sign, digits, std::string(whole - digits.size(), '0'));
}

// An object lists keys that are array indices first, by value, whatever order they were added in. The rest
// were sorted by UTF-16 code units.
std::pair<uint64_t, std::string> rank_of(const std::string& key) {
    uint32_t index = 0;
    std::from_chars(key.data(), key.data() + key.size(), index);
    if (index != UINT32_MAX && std::to_string(index) == key) return {index, {}};
    // That is UTF-8's order, except that U+E000 to U+FFFF, with these lead bytes, come after all others.
    std::string bytes = key;
    std::ranges::replace(bytes, '\xee', '\xfe');
    std::ranges::replace(bytes, '\xef', '\xff');
    return {UINT64_MAX, std::move(bytes)};
}

}  // namespace

std::string canonical_json(const Json& value) {
    if (value.kind == Json::Kind::string) return canonical_string(value.text);
    if (value.kind == Json::Kind::number) return canonical_number(value.text);
    std::vector<std::string> parts;
    if (value.kind == Json::Kind::array) {
        std::ranges::transform(value.items, std::back_inserter(parts), canonical_json);
        return concat("[", join(parts, ","), "]");
    }
    if (value.kind != Json::Kind::object) return to_text(value);
    std::map<std::pair<uint64_t, std::string>, const Json*> sorted;
    for (const Json& member : value.items) sorted[rank_of(member.key)] = &member;
    parts.reserve(sorted.size());
    for (const auto& [rank, member] : sorted) {
        parts.push_back(concat(canonical_string(member->key), ":", canonical_json(*member)));
    }
    return concat("{", join(parts, ","), "}");
}

}  // namespace cordon
