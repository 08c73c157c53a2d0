#include "orchestrator/proxy/inspect/masker.hpp"

#include <array>
#include <charconv>
#include <cstdint>

#include "proto/base/text.hpp"

namespace cordon::proxy {
namespace {

constexpr std::string_view escape_starts = "%\\&";
constexpr size_t longest_escape = 6;

char lower(char letter) {
    return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
}

size_t pair_of(char first, char second) {
    return size_t{static_cast<uint8_t>(lower(first))} << 8U | static_cast<uint8_t>(lower(second));
}

// Of most keys and tokens, and of every escape.
bool is_usual(char letter) {
    return (lower(letter) >= 'a' && lower(letter) <= 'z') || (letter >= '0' && letter <= '9') ||
           contains(std::string_view("-._~+/=:%\\&#;"), letter);
}

struct Escape {
    char letter = 0;
    size_t size = 0;  // 0 if there is none
};

Escape numeric_escape(std::string_view text, size_t from, size_t count, int base, size_t size) {
    if (count == 0 || size > text.size()) return {};
    const std::string_view digits = text.substr(from, count);
    uint8_t code = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), code, base);
    return end == digits.end() && failure == std::errc() ? Escape{static_cast<char>(code), size} : Escape();
}

Escape entity_at(std::string_view text) {
    constexpr std::array<std::pair<std::string_view, char>, 5> names{
        {{"&amp;", '&'}, {"&lt;", '<'}, {"&gt;", '>'}, {"&quot;", '"'}, {"&apos;", '\''}}};
    for (const auto& [name, letter] : names) {
        if (text.starts_with(name)) return {letter, name.size()};
    }
    const size_t end = text.substr(0, longest_escape).find(';');
    if (!text.starts_with("&#") || end == std::string_view::npos) return {};
    return lower(text[2]) == 'x' ? numeric_escape(text, 3, end - 3, 16, end + 1)
                                 : numeric_escape(text, 2, end - 2, 10, end + 1);
}

Escape escape_at(std::string_view text) {
    if (text.size() < 2) return {};
    switch (text[0]) {
    case '%': return numeric_escape(text, 1, 2, 16, 3);
    case '&': return entity_at(text);
    case '\\':
        if (text[1] == 'u') return numeric_escape(text, 2, 4, 16, 6);
        return text[1] == 'x' ? numeric_escape(text, 2, 2, 16, 4) : Escape{text[1], 2};
    default: return {};
    }
}

// How much of the start of `text` spells `wanted`, or 0. A % or a backslash may stand for itself or start an
// escape of itself, hence the preference.
size_t match(std::string_view wanted, std::string_view text, bool prefers_escapes) {
    size_t at = 0;
    for (const char letter : wanted) {
        if (at == text.size()) return 0;
        const bool is_plain = lower(text[at]) == letter || (text[at] == '+' && letter == ' ');
        const Escape escape = is_plain && !prefers_escapes ? Escape() : escape_at(text.substr(at));
        const bool is_escaped = escape.size > 0 && lower(escape.letter) == letter;
        if (!is_plain && !is_escaped) return 0;
        at += is_escaped ? escape.size : 1;
    }
    return at;
}

}  // namespace

void Masker::add(std::string_view value) {
    // Servers trim a field, and of "Bearer KEY" or "user:KEY" they may quote the key alone.
    value = trim(value);
    add_in_every_form(value);
    const std::string_view last_word = value.substr(value.find_last_of(" :") + 1);
    // A command could find a shorter one, by having a dictionary echoed.
    constexpr size_t shortest_key = 16;
    if (last_word.size() >= shortest_key) add_in_every_form(last_word);
}

void Masker::add_in_every_form(std::string_view value) {
    add_spelling(value);
    // Shorter ones would turn up by chance.
    constexpr size_t shortest = 8;
    for (size_t before = 0; before < 3; ++before) {
        // Only the digits that no neighbour has a share in.
        const size_t first = (before * 8 + 5) / 6;
        const size_t end = (before + value.size()) * 8 / 6;
        if (end < first + shortest) continue;
        std::string digits = to_base64(concat(std::string(before, ' '), value)).substr(first, end - first);
        add_spelling(digits);
        std::ranges::replace(digits, '+', '-');
        std::ranges::replace(digits, '/', '_');
        add_spelling(digits);
    }
}

void Masker::add_spelling(std::string_view text) {
    const std::string spelling = ascii_lower(text);
    if (spelling.empty() || contains(spellings_, spelling)) return;
    spellings_.push_back(spelling);
    has_unusual_letters_ = has_unusual_letters_ || !std::ranges::all_of(spelling, is_usual);
    // Rounded, to say little of the length.
    constexpr size_t step = 1024;
    most_held_ = std::max(most_held_, (spelling.size() * longest_escape / step + 1) * step);

    for (size_t code = 0; code < 256; ++code) {
        const auto second = static_cast<char>(code);
        for (const char first : escape_starts) first_pairs_.set(pair_of(first, second));
        if (spelling.size() == 1 || second == spelling[1] || second == '+' ||
            contains(escape_starts, second)) {
            first_pairs_.set(pair_of(spelling[0], second));
            if (spelling[0] == ' ') first_pairs_.set(pair_of('+', second));
        }
    }
}

size_t Masker::mask(std::string_view text, std::string& shown, size_t masked_until) const {
    for (size_t at = 0; at < shown.size(); ++at) {
        if (first_pairs_[pair_of(text[at], at + 1 < text.size() ? text[at + 1] : '\0')]) {
            for (const std::string& spelling : spellings_) {
                const std::string_view rest = text.substr(at);
                const size_t size = std::max(match(spelling, rest, true), match(spelling, rest, false));
                masked_until = std::max(masked_until, at + size);
            }
        }
        if (at < masked_until) shown[at] = '*';
    }
    return masked_until;
}

std::string Masker::whole(std::string text) const {
    const std::string original = text;
    mask(original, text, 0);
    return text;
}

std::string Masker::release(size_t count) {
    std::string shown = held_.substr(0, count);
    held_masked_ = std::max(mask(held_, shown, held_masked_), count) - count;
    held_.erase(0, count);
    return shown;
}

std::string Masker::feed(std::string_view piece) {
    held_.append(piece);
    const auto could_be_part = [&](char letter) {
        return has_unusual_letters_ ? letter >= ' ' && letter <= '~' : is_usual(letter);
    };
    size_t count = held_.size();
    while (count > 0 && held_.size() - count < most_held_ && could_be_part(held_[count - 1])) --count;
    return release(count);
}

std::string Masker::finish() {
    return release(held_.size());
}

}  // namespace cordon::proxy
