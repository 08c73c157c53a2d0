// Each way of saving time, against the plain way to the same answer.
#include <filesystem>
#include <random>
#include <set>

#include "proto/rules/disk.hpp"
#include "proto/rules/paths.hpp"
#include "tests/broker/rig.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

class Dice {
public:
    size_t below(size_t count) { return random_() % count; }
    std::string_view one_of(std::initializer_list<std::string_view> all) {
        return all.begin()[below(all.size())];
    }
    std::string text(std::initializer_list<std::string_view> pieces, size_t most) {
        std::string made;
        for (size_t n = 1 + below(most); n > 0; --n) made += one_of(pieces);
        return made;
    }
    std::string name() { return text({"a", "b", "ab", "[", "]", "[a]", "!", "*", "\\", "\u00e9"}, 3); }
    std::string name_pattern() {
        return text({"a", "b", "ab", "*", "*", "?", "[a]", "[!a]", "[!]", "[]", "[", "]", "\\", "\u00e9"}, 3);
    }

private:
    std::seed_seq seed_{1};
    std::mt19937 random_{seed_};
};

// Every pattern by itself, with a position for each of its steps.
struct PlainGlobs {
    using State = std::set<std::pair<size_t, size_t>>;

    void enter(State& state, size_t tag, size_t at) const {
        state.emplace(tag, at);
        if (at < patterns[tag].size() && patterns[tag][at] == "**") enter(state, tag, at + 1);
    }
    State step(const State& state, std::string_view name) const {
        State next;
        for (const auto& [tag, at] : state) {
            if (at < patterns[tag].size() && path_name_matches(patterns[tag][at], name))
                enter(next, tag, patterns[tag][at] == "**" ? at : at + 1);
        }
        return next;
    }
    GlobSet::Tags tags(const State& state, bool have_ended) const {
        std::set<size_t> found;
        for (const auto& [tag, at] : state) {
            if ((at == patterns[tag].size()) == have_ended) found.insert(tag);
        }
        return {found.begin(), found.end()};
    }

    std::vector<Lines> patterns;
};

struct BothMatchers {
    explicit BothMatchers(Dice& dice) {
        std::vector<GlobSet::Pattern> written;
        for (size_t tag = 0, count = 1 + dice.below(20); tag < count; ++tag) {
            Lines& steps = plain.patterns.emplace_back();
            for (size_t n = 1 + dice.below(3); n > 0; --n) {
                const std::string step = dice.name_pattern();
                steps.push_back(step.starts_with("**") || dice.below(3) == 0 ? "**" : step);
            }
            written.push_back({join(steps, "/"), tag});
            plain.enter(expected, tag, 0);
        }
        state = globs.add(written);
    }

    bool agree() const {
        const GlobSet::Tags alive = plain.tags(expected, false);
        return globs.matches(state) == plain.tags(expected, true) && globs.tags(state) == alive &&
               globs.continues(state) == !alive.empty() && state.empty() == expected.empty();
    }

    PlainGlobs plain;
    PlainGlobs::State expected;
    GlobSet globs;
    GlobSet::State state;
};

struct HostsDisk final : Disk {
    bool is_own(std::string_view /*folder*/) const override { return false; }
};

}  // namespace

TEST_CASE("a name that matches holds each plain piece of the pattern") {
    Dice dice;
    size_t checked = 0;
    for (int round = 0; round < 50000; ++round) {
        const std::string pattern = dice.name_pattern() + dice.name_pattern();
        const std::string name = round % 4 == 0 ? pattern : dice.name();
        if (!path_name_matches(pattern, name)) continue;
        for (const std::string& piece : plain_pieces(pattern)) {
            if (!mentions(name, piece)) FAIL(pattern << " " << name);
            ++checked;
        }
    }
    CHECK(checked > 1000);
    CHECK(plain_pieces("a*b\\*c?[de]f") == Lines{"a", "b*c", "f"});
}

TEST_CASE("globs that share their steps match as each does alone") {
    Dice dice;
    for (int round = 0; round < 1000; ++round) {
        BothMatchers both(dice);
        GlobSet::State earlier = both.state;
        PlainGlobs::State expected_earlier = both.expected;
        for (int move = 0; move < 12; ++move) {
            const size_t kind = dice.below(6);
            if (kind == 0) {
                const size_t tag = dice.below(both.plain.patterns.size());
                both.state = both.globs.without(both.state, {tag});
                std::erase_if(both.expected, [&](const auto& each) { return each.first == tag; });
            } else if (kind == 1) {
                both.state = GlobSet::merge(both.state, std::exchange(earlier, both.state));
                both.expected.merge(std::exchange(expected_earlier, both.expected));
            } else {
                const std::string name = dice.name();
                both.state = both.globs.step(both.state, name);
                both.expected = both.plain.step(both.expected, name);
            }
            if (!both.agree()) FAIL("round " << round << ", move " << move);
        }
    }
}

TEST_CASE("a long path is decided as the short one that it starts with") {
    Dice dice;
    const auto path = [&] { return dice.text({"/a", "/b", "/a-", "/ab"}, 4); };
    const std::string tail = "/" + std::string(300, 'z');
    for (int round = 0; round < 2000; ++round) {
        std::array<std::vector<PathRule>, 2> given;
        for (size_t n = dice.below(12); n > 0; --n) {
            given.at(dice.below(2))
                .push_back({dice.below(10) == 0 ? "/" : path(), access_names.at(dice.below(5)).value, {}});
        }
        const PathRules rules(given[0], given[1]);
        const auto decided = [&](const std::string& asked) {
            const Decision made = rules.decide(asked);
            return std::tuple(made.read, made.write, made.execute, made.hidden_by, made.write_denied_by);
        };
        const std::string start = path();
        if (decided(start) != decided(start + tail)) FAIL(start);
    }
    CHECK(common_folder("/a/bc", "/a/b") == "/a");
    CHECK(common_folder("/a/b/c", "/a/b") == "/a/b");
    CHECK(common_folder("/a", "/b") == "/");
    CHECK(common_folder("/", "/b") == "/");
}

TEST_CASE("what is remembered of the way to a folder leaves out no repository") {
    Dice dice;
    const testing::TemporaryFolder root;
    const BrokerPolicy policy = testing::policy_for_project(root.path());
    const auto path = [&] { return root.path() + dice.text({"/a", "/b", "/ab"}, 5); };
    const HostsDisk disk;
    for (uint64_t moment = 1; moment < 30; ++moment) {
        for (int count = 0; count < 5; ++count)
            std::filesystem::create_directories(
                join_path(path(), dice.one_of({".git", "objects", "refs", ""})));
        disk.assume_unchanged_since(moment, 0);
        for (int round = 0; round < 100; ++round) {
            const std::string folder = path();
            const auto is_none = [&](std::string_view each) { return !repository_at(each, policy); };
            std::vector<std::string_view> expected = disk.FileFacts::possible_repositories(folder);
            std::erase_if(expected, is_none);
            std::vector<std::string_view> found = disk.possible_repositories(folder);
            if (std::filesystem::exists(folder) && found != expected) FAIL(folder);
            std::erase_if(found, is_none);
            if (found != expected) FAIL(folder);
        }
    }
}
