#include "orchestrator/workspace/diff.hpp"
#include "proto/rules/git/merge.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): it is never deleted through its base
struct OneHost final : SettingsContext {
    Check reach(std::string_view address, bool /*for_sending*/) const override {
        return address.starts_with("https://ok.test/") ? Check() : error("is out of reach");
    }
    bool is_commands_own(std::string_view /*remote*/, std::string_view address) const override {
        return address.empty();
    }
};

std::string harmless(const std::string& before, const std::string& after) {
    const Result<std::string, Objection> merged = with_harmless_changes(before, after, OneHost());
    REQUIRE(merged);
    return *merged;
}

Lines difference(std::string before, std::string after) {
    const Node was{S_IFREG | 0644, std::move(before)};
    const Node is{S_IFREG | 0644, std::move(after)};
    return describe_difference(&was, &is);
}

}  // namespace

TEST_CASE("only the harmless keys of a change are carried over, and the rest of the text stays") {
    const std::string before = "# mine\n[user]\n\tname = A ; why\n[core]\n\tpager = less";
    CHECK(harmless(before, "[user]\nname = B\nemail = b@c\n[core]\npager = evil\n[pull]\nff = only") ==
          "# mine\n[user]\n\tname = \"B\"\n\temail = \"b@c\"\n[core]\n\tpager = less\n[pull]\n\tff = "
          "\"only\"\n");
    CHECK(harmless(before, "[user\nname = B") == before);
    CHECK(harmless("[user] name = A\n[core] pager = less\n", "") == "[user][core] pager = less\n");
}

TEST_CASE("a remote is carried over whole or not at all, and before the branch that names it") {
    const auto with = [](const std::string& host) {
        return concat("[alias]\nx = y\n[branch \"m\"]\nremote = o\n[remote \"o\"]\nurl = https://", host,
                      "/a\nfetch = +refs/heads/*:refs/remotes/o/*\n");
    };
    CHECK(parse_git_config(harmless("", with("ok.test"))).settings.size() == 3);
    CHECK(harmless("", with("evil.test")).empty());
}

TEST_CASE("keys differ by their values in order, and not by layout") {
    CHECK(changed_git_keys("[a]\nb=1\nc=2", "[A]\n\tc = \"2\"\n[a]\nB = 1").value().empty());
    CHECK(changed_git_keys("[a]\nb=1\nb=2", "[a]\nb=2\nb=1").value().size() == 1);
    CHECK(!changed_git_keys("", std::string("[a]\nb=1\0", 8)));
}

TEST_CASE("a difference has a hunk for each place, and shows what is easily missed") {
    CHECK(difference("a\n1\n2\n3\n4\n5\n6\n7\nb\n", "1\n2\n3\n4\n5\n6\n7\nb\nc") ==
          Lines{"@@ -1,4 +1,3 @@", "-a", " 1", " 2", " 3", "@@ -7,3 +6,4 @@", " 6", " 7", " b", "+c",
                "\\ no line break at the end"});
    CHECK(difference("\tx\n", "\tx\r\n") == Lines{"@@ -1,1 +1,1 @@", "-\tx", "+\tx\\x0d"});
    CHECK(difference("", std::string(5000, '\0')).back().starts_with("\\ now: binary file, not shown"));
}
