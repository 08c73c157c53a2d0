#include <set>

#include "orchestrator/policy/protected_names.hpp"
#include "proto/rules/git_settings.hpp"
#include "proto/rules/guard.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using Kind = Ruling::Kind;

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Catch2 derives from it, and owns it by value
struct Workspace : Site {
    BrokerPolicy policy;
    std::set<std::string, std::less<>> own{"/w/own", "/w/own/.git"};
    std::set<std::string, std::less<>> present{"/w/bare/objects", "/w/bare/refs", "/w/a/kept"};

    Workspace() {
        policy.guards = true;
        policy.rules = PathRules({{"/w", Access::readwrite, "."},
                                  {"/c", Access::readwrite, "cache"},
                                  {"/usr", Access::read, "usr"}},
                                 {{"/w/a/kept", Access::write, "rule"},
                                  {"/w/b/absent", Access::write, "rule"},
                                  {"/tmp", Access::read, "private"}});
        policy.private_folders = {"/tmp"};
        policy.brokered = {"/w", "/c"};
        policy.tops = {"/w"};
        policy.caches = {"/c"};
        policy.protected_names = protected_names();
        policy.harmless_git_keys = harmless_git_keys();
    }

    bool is_own(std::string_view folder) const override { return own.contains(folder); }
    std::optional<bool> exists(std::string_view path) const override {
        return path.starts_with("/w/closed/") ? std::nullopt : std::optional(present.contains(path));
    }
    Lines obeyed_by_git(std::string_view folder) const override {
        return folder == "/w/nested" ? Lines{"/w/nested/tools/git"} : Lines();
    }
    bool has_git_pointer(std::string_view folder) const override { return folder == "/w/own"; }
    bool is_empty(std::string_view folder) const override { return folder == "/w/empty"; }

    // Through JSON, as the broker gets it.
    Kind judge(Deed deed, std::string_view path) const {
        const BrokerPolicy received = *parse_broker_policy(to_text(to_json(policy)));
        return Guard(received).judge(deed, path, *this).kind;
    }
    bool accepts(std::string_view before, std::string_view after) const {
        return static_cast<bool>(check_git_settings(before, after, policy));
    }
};

}  // namespace

TEST_CASE_METHOD(Workspace, "a protected name is judged by the folder that holds it") {
    for (const char* path :
         {"/w/.mcp.json", "/w/x/y/z/.bashrc", "/w/.VSCode/a/b", "/w/x/.claude/settings.local.json"}) {
        CHECK(judge(Deed::create, path) == Kind::forbidden);
    }
    for (const char* path : {"/w/own/.mcp.json", "/w/own/.vscode/a", "/w/.claude/notes", "/w/mcp.json",
                             "/c/x/.vscode", "/tmp/.bashrc"}) {
        CHECK(judge(Deed::create, path) == Kind::allowed);
    }
    CHECK(judge(Deed::remove, "/w/.vscode/a") == Kind::forbidden);
    CHECK(judge(Deed::remove, "/w/x/.vscode/a") == Kind::allowed);
    CHECK(judge(Deed::create, "/usr/x") == Kind::unlisted);
}

TEST_CASE_METHOD(Workspace, "nothing unseen can be put on the way to a denial") {
    for (const char* path : {"/w/.claude", "/w/b"}) {
        CHECK(judge(Deed::make_folder, path) == Kind::allowed);
        CHECK(judge(Deed::put_link, path) == Kind::forbidden);
        CHECK(judge(Deed::put_folder, path) == Kind::only_by_copy);
    }
    CHECK(judge(Deed::take_folder, "/w/a") == Kind::forbidden);
    CHECK(judge(Deed::take_folder, "/w/b") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "globs hold at any depth, and their base is no pattern") {
    policy.globs = {{"/w", "**/*.lock", Access::write, "g"}, {"/w/[x]", "out/*.map", Access::read, "h"}};
    CHECK(judge(Deed::create, "/w/own/p/q.lock") == Kind::forbidden);
    CHECK(judge(Deed::remove, "/w/q.lock/inside") == Kind::forbidden);
    CHECK(judge(Deed::create, "/w/[x]/out/a.map") == Kind::forbidden);
    CHECK(judge(Deed::create, "/w/x/out/a.map") == Kind::allowed);
    CHECK(judge(Deed::put_link, "/w/[x]/out") == Kind::forbidden);
    CHECK(judge(Deed::put_link, "/w/[x]/other") == Kind::allowed);
    CHECK(Guard(policy).judge_reading("/w/[x]/out/a.map").denies());
    CHECK_FALSE(Guard(policy).judge_reading("/w/q.lock").denies());
}

TEST_CASE_METHOD(Workspace, "every git folder is kept harmless, new or old") {
    for (const std::string folder : {"/w/.git", "/w/own/.git", "/w/bare", "/c/.git"}) {
        CHECK(judge(Deed::create, folder + "/hooks/pre-commit") == Kind::forbidden);
        CHECK(judge(Deed::create, folder + "/hooks/pre-commit.sample") == Kind::allowed);
        CHECK(judge(Deed::put_link, folder + "/hooks") == Kind::forbidden);
        CHECK(judge(Deed::write, folder + "/config") == Kind::forbidden);
        CHECK(judge(Deed::put_file, folder + "/config") == Kind::if_harmless);
        CHECK(judge(Deed::create, folder + "/commondir") == Kind::forbidden);
        CHECK(judge(Deed::create, folder + "/worktrees/x/commondir") == Kind::fixed_content);
        CHECK(judge(Deed::create, folder + "/refs/heads/hooks/config") == Kind::allowed);
    }
    CHECK(judge(Deed::create, "/w/src/hooks/config") == Kind::allowed);
    CHECK(judge(Deed::make_folder, "/w/src/refs") == Kind::if_safe_for_git);
    CHECK(judge(Deed::create, "/w/src/.git") == Kind::forbidden);
    CHECK(judge(Deed::create, "/w/empty/.git") == Kind::allowed);
    CHECK(judge(Deed::remove, "/w/.git/config") == Kind::forbidden);
    CHECK(judge(Deed::remove, "/w/own/.git/config") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "git settings change only in harmless keys") {
    const std::string before = "[core]\n\tpager = less\n\thooksPath = /dev/null\n";
    const auto with = [&](std::string_view more) { return accepts(before, concat(before, more)); };
    CHECK(
        with("# note\n[remote \"o\"]\n\turl = ssh://[::1]/r\n[branch \"a.b\"]\n\tremote = o\n[color "
             "\"diff\"]\n\tmeta = red\n"));
    for (const char* more :
         {"fsmonitor = x\n", "[include]\npath = x\n", "[user] name = a\n[core] pager = x\n",
          "[remote \"o\"]\nuploadpack = x\n", "[remote \"o\"]\nurl = ext::sh\n",
          "[branch \"b\"]\nremote = -oX\n", "[core \"x\"]\nbare\n", "worktree = /w/a\n", "[user\n"}) {
        CHECK_FALSE(with(more));
    }
    CHECK_FALSE(with(std::string_view("[remote \"a\0\"]\nurl = x\n", 22)));
    CHECK_FALSE(accepts(before, "[core]\n\tpager = less\n"));
    CHECK_FALSE(accepts("[a]\nb = 1\nb = 2\n", "[a]\nb = 2\nb = 1\n"));
    CHECK(without_new_work_tree("", "[core]\n\tworktree = ../x\n\tbare\n") == "[core]\n\tbare\n");
}

TEST_CASE_METHOD(Workspace,
                 "a folder that cannot be searched is restricted as a git folder, and checked as none") {
    CHECK(judge(Deed::create, "/w/closed/hooks/pre-commit") == Kind::forbidden);
    CHECK(judge(Deed::make_folder, "/w/closed/refs") == Kind::if_safe_for_git);
    CHECK(judge(Deed::make_folder, "/w/bare/refs") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "a hooksPath is guarded in nested repositories and in worktrees") {
    CHECK(judge(Deed::create, "/w/nested/tools/git/pre-commit") == Kind::forbidden);
    CHECK(judge(Deed::put_link, "/w/nested/tools") == Kind::forbidden);
    CHECK(judge(Deed::create, "/w/nested/tools/other") == Kind::allowed);
    CHECK(judge(Deed::create, "/w/own/.githooks/pre-commit") == Kind::allowed);
    policy.relative_hooks = {{"/w", ".githooks"}};
    CHECK(judge(Deed::create, "/w/own/.githooks/pre-commit") == Kind::forbidden);
    present.insert("/w/.githooks/pre-commit");
    CHECK(judge(Deed::create, "/w/own/.githooks/pre-commit") == Kind::if_same);
    CHECK(judge(Deed::put_file, "/w/own/.githooks/pre-commit") == Kind::forbidden);
    CHECK(judge(Deed::create, "/w/empty/.git") == Kind::allowed);
    present.insert("/w/empty/.githooks");
    CHECK(judge(Deed::create, "/w/empty/.git") == Kind::forbidden);
}

TEST_CASE_METHOD(Workspace, "a top stays one when it is made again") {
    CHECK(judge(Deed::create, "/w/own/.mcp.json") == Kind::allowed);
    policy.tops.emplace_back("/w/own");
    CHECK(judge(Deed::create, "/w/own/.mcp.json") == Kind::forbidden);
    CHECK(judge(Deed::put_folder, "/w/own") == Kind::only_by_copy);
}
