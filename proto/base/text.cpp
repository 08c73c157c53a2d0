#include "proto/base/text.hpp"

#include <array>
#include <cstdint>
#include <numeric>

namespace cordon {
namespace {

constexpr std::string_view base64_digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

constexpr auto base64_values = [] {
    std::array<uint8_t, 256> values{};
    for (size_t i = 0; i < base64_digits.size(); ++i)
        values[static_cast<uint8_t>(base64_digits[i])] = static_cast<uint8_t>(i);
    return values;
}();

struct Character {
    uint32_t code = 0;
    size_t length = 0;  // 0 if the bytes are not UTF-8
};

Character first_character(std::string_view text) {
    const auto lead = static_cast<uint8_t>(text.front());
    if (lead < 0x80) return {lead, 1};
    const size_t length = lead >= 0xf0 ? 4 : lead >= 0xe0 ? 3 : 2;
    if (lead < 0xc2 || lead > 0xf4 || text.size() < length) return {};
    uint32_t code = lead & (0x7fU >> length);
    for (const char byte : text.substr(1, length - 1)) {
        if ((static_cast<uint8_t>(byte) & 0xc0U) != 0x80) return {};
        code = code << 6U | (static_cast<uint8_t>(byte) & 0x3fU);
    }
    const bool overlong = (length == 3 && code < 0x800) || (length == 4 && code < 0x10000);
    if (overlong || code > 0x10ffff || (code >= 0xd800 && code <= 0xdfff)) return {};
    return {code, length};
}

bool steers_the_terminal(uint32_t code) {
    return code < 0x20 || (code >= 0x7f && code < 0xa0) || (code >= 0x2028 && code <= 0x202e) ||
           (code >= 0x2066 && code <= 0x2069);
}

size_t edit_distance(std::string_view from, std::string_view to) {
    std::vector<size_t> row(to.size() + 1);
    std::iota(row.begin(), row.end(), 0);
    for (const char letter : from) {
        size_t diagonal = row[0]++;
        for (size_t i = 1; i < row.size(); ++i) {
            const size_t replaced = diagonal + (letter == to[i - 1] ? 0 : 1);
            diagonal = row[i];
            row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
        }
    }
    return row.back();
}

}  // namespace

void append(std::string& to, std::string_view text) {
    to.append(text);
}

std::vector<std::string_view> split(std::string_view text, char separator) {
    constexpr size_t usual_count = 16;
    std::vector<std::string_view> pieces;
    if (!text.empty()) pieces.reserve(usual_count);
    while (!text.empty()) {
        const size_t length = std::min(text.find(separator), text.size());
        if (length > 0) pieces.push_back(text.substr(0, length));
        text.remove_prefix(std::min(length + 1, text.size()));
    }
    return pieces;
}

std::string_view trim(std::string_view text) {
    const auto is_blank = [](char letter) {
        return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
    };
    const char* first = text.data();
    const char* end = first + text.size();
    while (first != end && is_blank(*first)) ++first;
    while (first != end && is_blank(end[-1])) --end;
    return {first, end};
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string replaced;
    for (size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;
         text.remove_prefix(at + from.size())) {
        replaced.append(text.substr(0, at)).append(to);
    }
    return replaced.append(text);
}

std::string ascii_lower(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower) {
        if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    return lower;
}

bool is_utf8(std::string_view text) {
    unsigned all_bits = 0;
    for (const char byte : text) all_bits |= static_cast<uint8_t>(byte);
    if (all_bits < 0x80) return true;
    while (!text.empty()) {
        const size_t length = first_character(text).length;
        if (length == 0) return false;
        text.remove_prefix(length);
    }
    return true;
}

std::string_view whole_characters(std::string_view text) {
    for (size_t back = 1; back <= std::min<size_t>(text.size(), 3); ++back) {
        const auto byte = static_cast<uint8_t>(text[text.size() - back]);
        if ((byte & 0xc0U) == 0x80) continue;
        const size_t length = byte >= 0xf0 ? 4 : byte >= 0xe0 ? 3 : byte >= 0xc0 ? 2 : 1;
        return length > back ? text.substr(0, text.size() - back) : text;
    }
    return text;
}

std::string to_hex(std::string_view bytes) {
    constexpr std::string_view digits = "0123456789abcdef";
    std::string hex;
    for (const unsigned char byte : bytes) {
        hex += digits[byte >> 4U];
        hex += digits[byte & 0xfU];
    }
    return hex;
}

std::string printable(std::string_view text) {
    if (std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; })) {
        return std::string(text);
    }
    std::string safe;
    while (!text.empty()) {
        const Character next = first_character(text);
        const std::string_view bytes = text.substr(0, std::max<size_t>(next.length, 1));
        text.remove_prefix(bytes.size());
        if (next.length > 0 && !steers_the_terminal(next.code)) {
            safe.append(bytes);
            continue;
        }
        for (const char& byte : bytes) safe += concat("\\x", to_hex({&byte, 1}));
    }
    return safe;
}

std::string quote(std::string_view text) {
    constexpr size_t longest = 300;
    return concat('"', printable(text.substr(0, longest)), text.size() > longest ? "...\"" : "\"");
}

std::string suggestion(std::string_view word, std::span<const std::string_view> known) {
    constexpr size_t longest_word = 64;
    if (word.size() > longest_word) return {};
    const std::string lower = ascii_lower(word);
    std::string_view nearest;
    // Any short word is a few edits from any other.
    size_t least = std::min(2 + (word.size() / 4), (word.size() + 1) / 2) + 1;
    for (const std::string_view candidate : known) {
        const size_t distance = edit_distance(lower, ascii_lower(candidate));
        if (distance >= least) continue;
        least = distance;
        nearest = candidate;
    }
    return nearest.empty() ? std::string() : concat("; did you mean ", quote(nearest), "?");
}

std::string to_base64(std::string_view bytes) {
    std::string text((bytes.size() + 2) / 3 * 4, '=');
    const char* digits = base64_digits.data();
    char* next = text.data();
    uint32_t held = 0;
    unsigned bits = 0;
    for (const char byte : bytes) {
        held = held << 8U | static_cast<uint8_t>(byte);
        for (bits += 8; bits >= 6; bits -= 6) *next++ = digits[held >> (bits - 6) & 0x3fU];
    }
    if (bits > 0) *next = digits[held << (6 - bits) & 0x3fU];
    return text;
}

std::optional<std::string> from_base64(std::string_view text) {
    const std::string_view digits = text.substr(0, text.find('='));
    std::string bytes(digits.size() * 3 / 4, '\0');
    char* next = bytes.data();
    uint32_t held = 0;
    unsigned bits = 0;
    for (const char digit : digits) {
        held = held << 6U | base64_values[static_cast<uint8_t>(digit)];
        bits += 6;
        if (bits < 8) continue;
        bits -= 8;
        *next++ = static_cast<char>(held >> bits);
    }
    // The round trip catches stray characters and wrong padding alike.
    if (to_base64(bytes) != text) return std::nullopt;
    return bytes;
}

}  // namespace cordon
