#include "proto/rules/glob_set.hpp"

#include <iterator>

#include "proto/base/text.hpp"
#include "proto/rules/glob.hpp"

namespace cordon {
namespace {

constexpr std::string_view any_folders_step = "**";

std::vector<std::string_view> steps_of_glob(std::string_view pattern) {
    std::vector<std::string_view> steps;
    for (const std::string_view part : split(pattern, '/')) {
        // `**.pem` is commonly written for `**/*.pem`.
        if (part.starts_with(any_folders_step) && part != any_folders_step) steps.push_back(any_folders_step);
        if (part != ".") steps.push_back(part);
    }
    return steps;
}

GlobSet::Tags tags_in_both(const GlobSet::Tags& few, const GlobSet::Tags& many) {
    GlobSet::Tags both;
    for (const size_t tag : few) {
        if (std::ranges::binary_search(many, tag)) both.push_back(tag);
    }
    return both;
}

// A pattern stands at a node if it got there by either way.
void add_position(GlobSet::State& state, GlobSet::Position position) {
    const auto place = std::ranges::lower_bound(state, position.node, {}, &GlobSet::Position::node);
    if (place == state.end() || place->node != position.node) {
        state.insert(place, std::move(position));
    } else {
        place->dropped = tags_in_both(place->dropped, position.dropped);
    }
}

void sort_tags(GlobSet::Tags& tags) {
    std::ranges::sort(tags);
    tags.erase(std::ranges::unique(tags).begin(), tags.end());
}

}  // namespace

GlobSet::State GlobSet::add(std::span<const Pattern> patterns) {
    std::vector<std::pair<std::vector<std::string_view>, size_t>> sorted;
    sorted.reserve(patterns.size());
    for (const Pattern& each : patterns) sorted.emplace_back(steps_of_glob(each.text), each.tag);
    std::ranges::sort(sorted);

    const auto root = static_cast<uint32_t>(nodes_.size());
    nodes_.emplace_back();
    for (const auto& [steps, tag] : sorted) {
        uint32_t at = root;
        nodes_[at].through.push_back(tag);
        for (const std::string_view part : steps) {
            Node& node = nodes_[at];
            const auto fresh = static_cast<uint32_t>(nodes_.size());
            if (part == any_folders_step) {
                if (node.any_folders == 0) node.any_folders = fresh;
                at = node.any_folders;
            } else {
                // In this order, only the last edge can be the same.
                if (node.edges.empty() || node.edges.back().pattern != part)
                    node.edges.push_back({{}, std::string(part), fresh});
                at = node.edges.back().to;
            }
            if (at == fresh) nodes_.emplace_back().repeats = part == any_folders_step;
            nodes_[at].through.push_back(tag);
        }
        nodes_[at].ending.push_back(tag);
    }
    for (Node& node : std::span(nodes_).subspan(root)) {
        std::ranges::sort(node.through);
        choose_keys(node);
    }
    State state;
    enter(state, root, {});
    return state;
}

GlobSet::State GlobSet::add(std::string_view pattern, size_t tag) {
    const Pattern only{std::string(pattern), tag};
    return add({&only, 1});
}

// Each edge gets the piece of its text that the fewest others have, and of those the longest.
void GlobSet::choose_keys(Node& node) {
    std::vector<std::string> all;
    for (const Edge& edge : node.edges)
        std::ranges::move(plain_pieces(edge.pattern), std::back_inserter(all));
    std::ranges::sort(all);
    for (Edge& edge : node.edges) {
        size_t fewest = SIZE_MAX;
        for (std::string& piece : plain_pieces(edge.pattern)) {
            const size_t sharing = std::ranges::equal_range(all, piece).size();
            if (sharing > fewest || (sharing == fewest && piece.size() <= edge.key.size())) continue;
            fewest = sharing;
            edge.key = std::move(piece);
        }
        if (!edge.key.empty()) node.first_letters[static_cast<uint8_t>(edge.key.front())] = true;
    }
    std::ranges::sort(node.edges, {}, &Edge::key);
}

void GlobSet::enter(State& state, uint32_t node, const Tags& dropped) const {
    for (;; node = nodes_[node].any_folders) {
        const Node& here = nodes_[node];
        Position position{node, tags_in_both(dropped, here.through)};
        if (position.dropped.size() == here.through.size()) return;
        // One that only leads on to `**` would make equal states differ.
        if (here.repeats || !here.edges.empty() || !here.ending.empty())
            add_position(state, std::move(position));
        if (here.any_folders == 0) return;
    }
}

void GlobSet::follow_edges(State& next, const Position& from, std::string_view name) const {
    const Node& node = nodes_[from.node];
    // Takes off the front the edges whose keys have `length` letters.
    const auto try_whole_keys = [&](std::span<const Edge>& edges, size_t length) {
        for (; !edges.empty() && edges.front().key.size() == length; edges = edges.subspan(1)) {
            if (path_name_matches(edges.front().pattern, name)) enter(next, edges.front().to, from.dropped);
        }
    };
    std::span<const Edge> keyed = node.edges;
    try_whole_keys(keyed, 0);
    for (size_t start = 0; start < name.size() && !keyed.empty(); ++start) {
        if (!node.first_letters[static_cast<uint8_t>(name[start])]) continue;
        std::span<const Edge> edges = keyed;
        for (size_t i = 0; start + i < name.size() && !edges.empty(); ++i) {
            const auto letter = [i](const Edge& edge) { return static_cast<uint8_t>(edge.key[i]); };
            const auto wanted = static_cast<uint8_t>(name[start + i]);
            if (letter(edges.front()) != wanted || letter(edges.back()) != wanted) {
                const auto [first, last] = std::ranges::equal_range(edges, wanted, {}, letter);
                edges = {first, last};
            }
            try_whole_keys(edges, i + 1);
        }
    }
}

GlobSet::State GlobSet::step(const State& state, std::string_view name) const {
    State next;
    for (const Position& position : state) {
        if (nodes_[position.node].repeats) enter(next, position.node, position.dropped);
        follow_edges(next, position, name);
    }
    return next;
}

GlobSet::Tags GlobSet::matches(const State& state) const {
    Tags found;
    for (const Position& position : state)
        std::ranges::set_difference(nodes_[position.node].ending, position.dropped,
                                    std::back_inserter(found));
    sort_tags(found);
    return found;
}

GlobSet::Tags GlobSet::tags(const State& state) const {
    Tags alive;
    for (const Position& position : state) {
        const Node& node = nodes_[position.node];
        for (const size_t tag : node.through) {
            if (!std::ranges::binary_search(position.dropped, tag) &&
                (node.repeats || !std::ranges::binary_search(node.ending, tag)))
                alive.push_back(tag);
        }
    }
    sort_tags(alive);
    return alive;
}

GlobSet::State GlobSet::without(State state, const Tags& tags) const {
    for (Position& position : state) {
        std::ranges::copy(tags_in_both(tags, nodes_[position.node].through),
                          std::back_inserter(position.dropped));
        sort_tags(position.dropped);
    }
    std::erase_if(
        state, [&](const Position& each) { return each.dropped.size() == nodes_[each.node].through.size(); });
    return state;
}

bool GlobSet::continues(const State& state) const {
    return std::ranges::any_of(state, [&](const Position& position) {
        const Node& node = nodes_[position.node];
        const size_t ended = node.ending.size() - tags_in_both(position.dropped, node.ending).size();
        return node.repeats || position.dropped.size() + ended < node.through.size();
    });
}

GlobSet::State GlobSet::merge(const State& left, const State& right) {
    State both = left;
    for (const Position& position : right) add_position(both, position);
    return both;
}

}  // namespace cordon
