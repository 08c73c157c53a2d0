#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/paths.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;

namespace {

std::string expanded(const std::string& path) {
    const UserContext caller{"/w[1]", "/h", {{"A", "/a*"}, {"N", "n?"}, {"EMPTY", ""}}};
    const ExpandedPath result = expand_path({path}, caller);
    return result.pattern.empty() ? result.literal : result.base + " | " + result.pattern;
}

}  // namespace

TEST_CASE("only what was written can be a wildcard") {
    CHECK(expanded("x") == "/w[1]/x");
    CHECK(expanded("~/x/") == "/h/x");
    CHECK(expanded("~//x") == "/h/x");
    CHECK(expanded("${A}/x$$") == "/a*/x$");
    CHECK(expanded("src/**/") == "/w[1]/src");
    CHECK(expanded("/**") == "/");
    CHECK(expanded("**/.env") == "/w[1] | **/.env");
    CHECK(expanded("$A/b/*/$N") == "/a*/b/ | */n\\?");
}

TEST_CASE("a path that would silently name something else is refused") {
    for (const char* path :
         {"", "$UNSET/x", "$EMPTY/x", "${A", "${A:-x}", "a$", "~root/x", "*.{a,b}", "*/../x", "x "}) {
        CAPTURE(path);
        CHECK_THROWS_AS(expanded(path), Failure);
    }
}

TEST_CASE("secret-looking values are told from ordinary ones") {
    for (const char* value : {"https://u:p@h/x", "redis://:p@h", "https://0123456789abcdef01@h",
                              "ghp_0123456789abcdefgh", "-----BEGIN EC PRIVATE KEY-----"}) {
        CHECK(looks_like_a_secret(value));
    }
    for (const char* value :
         {"https://h:80/a@b", "ssh://git@h/x", "sk-SK", "/usr/bin:/bin", "me@example.com"}) {
        CHECK_FALSE(looks_like_a_secret(value));
    }
}

TEST_CASE("a variable named in full beats a pattern") {
    const EnvironmentRules rules{{"*", "A_TOKEN", "BOTH"}, {"*token", "BOTH"}, true, {}};
    const Environment callers{
        {"A_TOKEN", "1"}, {"B_TOKEN", "2"}, {"BOTH", "3"}, {"X", "4"}, {"http_proxy", "u:p@h"}};
    CHECK(inherited_environment(rules, callers) == Environment{{"A_TOKEN", "1"}, {"X", "4"}});
}

TEST_CASE("git settings are read as git reads them, and survive being written") {
    const std::vector<GitSetting> settings = parse_git_config(
                                                 "\xef\xbb\xbf[Core] HooksPath = \" a\"\\\r\n b ; c\r\n# "
                                                 "x\nbare\n[url \"A\\\"b\"]\n k = \"#\\t\\n\" "
                                                 "\n[a.B]\nk=\n[bad\nk=1")
                                                 .settings;
    CHECK(settings == std::vector<GitSetting>{{"core", {}, "hookspath", " a b"},
                                              {"core", {}, "bare", {}},
                                              {"url", "A\"b", "k", "#\t\n"},
                                              {"a", "b", "k", ""}});
    CHECK(parse_git_config(format_git_config(settings)).settings == settings);
}

TEST_CASE("a path in git's settings ends at a NUL, as it does for git") {
    for (const std::string start : {"~/", "/home/", "../home/"}) {
        const GitSetting setting{"core", {}, "hookspath", start + "hooks" + '\0' + "rest"};
        CHECK(normal_path(git_path(setting, "/work", "/home")) == "/home/hooks");
    }
}

TEST_CASE("bind mounts are found from either end") {
    const MountTable table(
        "1 0 8:1 / / rw\n"
        "2 1 8:1 /data/home /home rw\n"
        "3 1 8:1 /data/home/u/.ssh/k /mnt/my\\040key rw\n"
        "4 1 8:2 /data /other rw\n");
    CHECK(table.aliases("/home/u/.ssh") ==
          std::vector<MountTable::Alias>{{"/data/home/u/.ssh", "/home/u/.ssh"},
                                         {"/mnt/my key", "/home/u/.ssh/k"}});
    CHECK(table.aliases("/etc").empty());
}
