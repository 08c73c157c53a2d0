// Globs: `*`, `?` and `[…]` within a name, `**` across folders. A leading dot is nothing special.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

bool has_wildcard(std::string_view text);
// A pattern that matches only `text`.
std::string quote_wildcards(std::string_view text);

// One name against one pattern. `?` and `[…]` take a whole UTF-8 character; `\` quotes the next one.
bool name_matches(std::string_view pattern, std::string_view name);

// Many patterns matched together, a name at a time, so that one walk serves them all.
class GlobSet {
public:
    // Where the patterns stand after some names. Sorted; empty once nothing can match any more.
    using State = std::vector<uint32_t>;

    // Adds a relative pattern and returns the state before its first name.
    State add(std::string_view pattern, size_t tag);

    State step(const State& state, std::string_view name) const;
    // The tags of the patterns that end here.
    std::vector<size_t> matches(const State& state) const;
    // The tags of the patterns that could still match a longer path.
    std::vector<size_t> tags(const State& state) const;
    State without(State state, const std::vector<size_t>& tags) const;
    // Whether a longer path could match.
    bool continues(const State& state) const;

    static State merge(const State& left, const State& right);

private:
    struct Step {
        std::string pattern;  // empty where a pattern ends
        size_t tag;
    };

    void enter(State& state, uint32_t position) const;

    std::vector<Step> steps_;
};

}  // namespace cordon
