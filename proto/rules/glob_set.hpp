// Many patterns matched together, a name at a time, so that one walk serves them all.
//
// Patterns that start alike share their first steps, and a name is tried only against the steps whose plain
// text it contains. So what a name costs hardly depends on how many patterns there are.
#pragma once

#include <bitset>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cordon {

class GlobSet {
public:
    using Tags = std::vector<size_t>;  // sorted

    struct Pattern {
        std::string text;  // relative
        size_t tag;        // no other pattern's
    };
    struct Position {
        uint32_t node;
        Tags dropped;  // of the patterns that lead through it

        bool operator==(const Position&) const = default;
    };
    // Where the patterns stand after some names. Sorted; empty once nothing can match any more.
    using State = std::vector<Position>;

    // Each returns the state before the first name. Only patterns that are added together share steps.
    State add(std::span<const Pattern> patterns);
    State add(std::string_view pattern, size_t tag);

    State step(const State& state, std::string_view name) const;
    // The patterns that end here.
    Tags matches(const State& state) const;
    // The patterns that could still match a longer path.
    Tags tags(const State& state) const;
    State without(State state, const Tags& tags) const;
    // Whether a longer path could match.
    bool continues(const State& state) const;

    static State merge(const State& left, const State& right);

private:
    struct Edge {
        std::string key;  // in every name that `pattern` matches
        std::string pattern;
        uint32_t to;
    };
    struct Node {
        std::vector<Edge> edges;  // by their keys
        std::bitset<256> first_letters;
        uint32_t any_folders = 0;  // where `**` leads, if it may follow
        bool repeats = false;      // it is such a node
        Tags through, ending;
    };

    static void choose_keys(Node& node);
    void enter(State& state, uint32_t node, const Tags& dropped) const;
    void follow_edges(State& next, const Position& from, std::string_view name) const;

    std::vector<Node> nodes_;
};

}  // namespace cordon
