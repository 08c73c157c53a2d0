#include "proto/rules/glob.hpp"

#include <cstdint>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

// UTF-8 sorts like the characters it spells, so ranges can compare these as strings.
std::string_view take_character(std::string_view& text) {
    size_t length = 1;
    if (static_cast<uint8_t>(text.front()) >= 0xc0) {
        while (length < text.size() && (static_cast<uint8_t>(text[length]) & 0xc0U) == 0x80) ++length;
    }
    const std::string_view character = text.substr(0, length);
    text.remove_prefix(length);
    return character;
}

bool class_holds(std::string_view members, std::string_view character) {
    while (!members.empty()) {
        const std::string_view first = take_character(members);
        std::string_view last = first;
        if (members.size() >= 2 && members.front() == '-') {
            members.remove_prefix(1);
            last = take_character(members);
        }
        if (first <= character && character <= last) return true;
    }
    return false;
}

// Consumes one element of the pattern, other than `*`.
bool element_matches(std::string_view& pattern, std::string_view character) {
    if (pattern.front() == '[') {
        const bool negated = pattern.starts_with("[!") || pattern.starts_with("[^");
        const size_t start = negated ? 2 : 1;
        if (const size_t end = pattern.find(']', start + 1); end != std::string_view::npos) {
            const bool held = class_holds(pattern.substr(start, end - start), character);
            pattern.remove_prefix(end + 1);
            return held != negated;
        }
    }
    const std::string_view element = take_character(pattern);
    if (element == "\\" && !pattern.empty()) return take_character(pattern) == character;
    return element == "?" || element == character;
}

// The length of a `[…]` that both start with, or 0.
size_t same_brackets(std::string_view pattern, std::string_view name) {
    const size_t length = pattern.starts_with('[') ? pattern.find(']', 2) + 1 : 0;
    return name.starts_with(pattern.substr(0, length)) ? length : 0;
}

bool match(std::string_view pattern, std::string_view name, bool takes_brackets_plainly) {
    // Only the last star is ever retried, which keeps hostile names from costing exponential time.
    bool starred = false;
    std::string_view after_star;
    std::string_view retry_from;
    while (!name.empty()) {
        if (pattern.starts_with('*')) {
            pattern.remove_prefix(1);
            starred = true;
            after_star = pattern;
            retry_from = name;
        } else if (const size_t length = takes_brackets_plainly ? same_brackets(pattern, name) : 0) {
            pattern.remove_prefix(length);
            name.remove_prefix(length);
        } else if (pattern.empty() || !element_matches(pattern, take_character(name))) {
            if (!starred) return false;
            take_character(retry_from);
            pattern = after_star;
            name = retry_from;
        }
    }
    return pattern.find_first_not_of('*') == std::string_view::npos;
}

}  // namespace

bool has_wildcard(std::string_view text) {
    return std::ranges::any_of(text,
                               [](char letter) { return letter == '*' || letter == '?' || letter == '['; });
}

std::string quote_wildcards(std::string_view text) {
    std::string quoted;
    for (const char letter : text) {
        if (letter == '\\' || has_wildcard({&letter, 1})) quoted += '\\';
        quoted += letter;
    }
    return quoted;
}

bool name_matches(std::string_view pattern, std::string_view name) {
    return match(pattern, name, false);
}

bool path_name_matches(std::string_view pattern, std::string_view name) {
    return match(pattern, name, false) || (contains(name, '[') && match(pattern, name, true));
}

std::vector<std::string> plain_pieces(std::string_view pattern) {
    std::vector<std::string> pieces(1);
    // Such brackets end at one place as a class, and at another as text.
    while (!pattern.empty() && !pattern.starts_with("[!]") && !pattern.starts_with("[^]")) {
        const size_t brackets = pattern.starts_with('[') ? pattern.find(']', 2) + 1 : 0;
        if (brackets > 0 || pattern.front() == '*' || pattern.front() == '?') {
            pieces.emplace_back();
        } else {
            if (pattern.front() == '\\' && pattern.size() > 1) pattern.remove_prefix(1);
            pieces.back() += pattern.front();
        }
        pattern.remove_prefix(std::max<size_t>(brackets, 1));
    }
    std::erase(pieces, "");
    return pieces;
}

}  // namespace cordon
