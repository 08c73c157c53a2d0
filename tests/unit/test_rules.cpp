#include <fnmatch.h>

#include <random>

#include "proto/rules/glob.hpp"
#include "proto/rules/glob_set.hpp"
#include "proto/rules/path_rules.hpp"
#include "proto/rules/paths.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

bool path_matches(std::string_view pattern, std::string_view path) {
    GlobSet set;
    GlobSet::State state = set.add(pattern, 0);
    for (const std::string_view name : split(path, '/')) state = set.step(state, name);
    return !set.matches(state).empty();
}

std::string rights(const PathRules& rules, std::string_view path) {
    const Decision decision = rules.decide(path);
    return concat(decision.read ? "r" : "", decision.write ? "w" : "", decision.execute ? "x" : "");
}

}  // namespace

TEST_CASE("paths nest by whole names") {
    CHECK(is_within("/a/b", "/a"));
    CHECK(is_within("/a", "/"));
    CHECK_FALSE(is_within("/ab", "/a"));
    CHECK_FALSE(is_beneath("/a", "/a"));
    Lines paths{"/a-b", "/a/b", "/a", "/a b", "/"};
    std::ranges::sort(paths, TreeOrder());
    CHECK(paths == Lines{"/", "/a", "/a/b", "/a b", "/a-b"});
}

TEST_CASE("names match as fnmatch has it") {
    constexpr std::array<std::string_view, 9> pieces{"a", "b", ".", "*", "?", "[ab]", "[!a]", "[a-c]", "\\*"};
    std::seed_seq seed{1};
    std::mt19937 random(seed);
    for (int round = 0; round < 20000; ++round) {
        std::string pattern;
        std::string name;
        for (size_t n = random() % 5; n > 0; --n) pattern += pieces.at(random() % pieces.size());
        for (size_t n = random() % 5; n > 0; --n) name += std::string_view("abc.*").at(random() % 5);
        if (name_matches(pattern, name) != (::fnmatch(pattern.c_str(), name.c_str(), 0) == 0)) {
            FAIL(pattern << " " << name);
        }
    }
    CHECK(name_matches("caf?", "caf\u00e9"));
    CHECK_FALSE(name_matches("*a*a*a*a*a*a*a*a*a*a*a*a*b", std::string(255, 'a')));
}

TEST_CASE("only ** crosses folders") {
    CHECK(path_matches("**/.env", ".env"));
    CHECK(path_matches("a/**/b/*.c", "a/x/b/y/b/m.c"));
    CHECK(path_matches("**.pem", "a/b/k.pem"));
    CHECK_FALSE(path_matches("*/.env", "a/b/.env"));
    CHECK_FALSE(path_matches("**/.env", "a/.envoy"));
}

TEST_CASE("the most specific read rule wins, a write denial beats all, and order never matters") {
    std::vector<PathRule> allow{{"/", Access::execute, {Origin::file, "1"}},
                                {"/h/w", Access::readwrite, {Origin::file, "2"}},
                                {"/h/w/s/pub", Access::read, {Origin::file, "3"}},
                                {"/h/w/ro/deep", Access::write, {Origin::file, "4"}},
                                {"/tie", Access::write, {Origin::file, "5"}}};
    std::vector<PathRule> deny{{"/h", Access::read, {Origin::file, "6"}},
                               {"/h/w/s", Access::read, {Origin::file, "7"}},
                               {"/h/w/ro", Access::write, {Origin::file, "8"}},
                               {"/tie", Access::execute, {Origin::file, "9"}}};
    do {
        std::ranges::rotate(deny, deny.begin() + 1);
        const PathRules rules(allow, deny);
        Lines got;
        for (const char* path :
             {"/etc", "/h/x", "/h/w/f", "/h/w/s/f", "/h/w/s/pub/f", "/h/w/ro/deep/f", "/tie"}) {
            got.push_back(rights(rules, path));
        }
        REQUIRE(got == Lines{"rx", "", "rw", "", "r", "r", ""});
        REQUIRE(rules.decide("/h/w/s/f").hidden_by->origin.label() == "7");
    } while (std::ranges::next_permutation(allow, {}, [](const PathRule& rule) {
                 return rule.origin.label();
             }).found);
}

TEST_CASE("a denial of reading and writing lets a deeper allowance read only") {
    const PathRules rules({{"/h/w", Access::readwrite, {Origin::file, ""}}},
                          {{"/h", Access::readwrite, {Origin::file, ""}}});
    CHECK(rights(rules, "/h/w") == "r");
}
