#include "proto/rules/glob.hpp"

#include <iterator>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

constexpr std::string_view any_folders = "**";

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

// Brackets are common in names, as in app/[id], and a denial of one must not miss it.
bool matches_either_way(std::string_view pattern, std::string_view name) {
    return match(pattern, name, false) || (contains(name, '[') && match(pattern, name, true));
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

GlobSet::State GlobSet::add(std::string_view pattern, size_t tag) {
    const auto start = static_cast<uint32_t>(steps_.size());
    for (const std::string_view part : split(pattern, '/')) {
        if (part == ".") continue;
        // `**.pem` is commonly written for `**/*.pem`.
        if (part.starts_with(any_folders) && part != any_folders) steps_.push_back({"**", tag});
        steps_.push_back({std::string(part), tag});
    }
    steps_.push_back({"", tag});
    State state;
    enter(state, start);
    return state;
}

void GlobSet::enter(State& state, uint32_t position) const {
    for (;; ++position) {
        const auto place = std::ranges::lower_bound(state, position);
        if (place == state.end() || *place != position) state.insert(place, position);
        if (steps_[position].pattern != any_folders) return;
    }
}

GlobSet::State GlobSet::step(const State& state, std::string_view name) const {
    State next;
    for (const uint32_t position : state) {
        const std::string& pattern = steps_[position].pattern;
        if (pattern == any_folders) {
            enter(next, position);
        } else if (!pattern.empty() && matches_either_way(pattern, name)) {
            enter(next, position + 1);
        }
    }
    return next;
}

std::vector<size_t> GlobSet::matches(const State& state) const {
    std::vector<size_t> tags;
    for (const uint32_t position : state) {
        if (steps_[position].pattern.empty()) tags.push_back(steps_[position].tag);
    }
    return tags;
}

std::vector<size_t> GlobSet::tags(const State& state) const {
    std::vector<size_t> alive;
    for (const uint32_t position : state) {
        const Step& next = steps_[position];
        if (!next.pattern.empty() && (alive.empty() || alive.back() != next.tag)) alive.push_back(next.tag);
    }
    return alive;
}

GlobSet::State GlobSet::without(State state, const std::vector<size_t>& tags) const {
    std::erase_if(state, [&](uint32_t position) { return contains(tags, steps_[position].tag); });
    return state;
}

bool GlobSet::continues(const State& state) const {
    return std::ranges::any_of(state, [&](uint32_t position) { return !steps_[position].pattern.empty(); });
}

GlobSet::State GlobSet::merge(const State& left, const State& right) {
    State both;
    std::ranges::set_union(left, right, std::back_inserter(both));
    return both;
}

}  // namespace cordon
