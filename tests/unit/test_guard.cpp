#include <set>

#include "orchestrator/policy/resolve/protected_names.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"
#include "tests/unit/catch.hpp"

using namespace cordon;
using Kind = Ruling::Kind;

namespace {

// NOLINTNEXTLINE(cppcoreguidelines-virtual-class-destructor): Catch2 derives from it, and owns it by value
struct Workspace : FileFacts {
    BrokerPolicy policy;
    GitTargets near, everywhere;
    std::set<std::string, std::less<>> own{"/w/own", "/w/own/.git"};
    std::set<std::string, std::less<>> present{"/w/bare/objects", "/w/bare/refs", "/w/a/kept"};

    Workspace() {
        policy.mode.role = BrokerMode::Role::guards;
        policy.rules = PathRules({{"/w", Access::readwrite, {Origin::file, "."}},
                                  {"/c", Access::readwrite, {Origin::file, "cache"}},
                                  {"/usr", Access::read, {Origin::file, "usr"}}},
                                 {{"/w/a/kept", Access::write, {Origin::file, "rule"}},
                                  {"/w/b/absent", Access::write, {Origin::file, "rule"}},
                                  {"/tmp", Access::read, {Origin::file, "private"}}});
        policy.private_folders = {"/tmp"};
        policy.brokered = {"/w", "/c"};
        policy.tops = {"/w"};
        policy.caches = {"/c"};
        policy.protected_names = protected_names();
    }

    bool is_own(std::string_view folder) const override { return own.contains(folder); }
    std::optional<bool> exists(std::string_view path) const override {
        return path.starts_with("/w/closed/") ? std::nullopt : std::optional(present.contains(path));
    }
    const GitTargets& git_targets(Search search, const BrokerPolicy& /*policy*/) const override {
        return search == Search::near ? near : everywhere;
    }
    std::string work_tree_of(std::string_view entry) const override {
        return concat(entry.ends_with("/inner") ? "/w/" : "/hidden/", base_name(entry), "/.git");
    }
    Lines obeyed_by_git(std::string_view folder, const BrokerPolicy& /*policy*/) const override {
        return folder == "/w/nested" ? Lines{"/w/nested/tools/git"} : Lines();
    }
    bool has_git_pointer(std::string_view folder) const override { return folder == "/w/own"; }
    bool is_empty(std::string_view folder) const override { return folder == "/w/empty"; }

    // Through JSON, as the broker gets it.
    Kind judge(Operation operation, std::string_view path) const {
        const BrokerPolicy received = parse_broker_policy(to_text(to_json(policy))).value();
        return Guard(received).judge(operation, path, *this).kind;
    }
};

}  // namespace

TEST_CASE_METHOD(Workspace, "a protected name is judged by the folder that holds it") {
    for (const char* path :
         {"/w/.mcp.json", "/w/x/y/z/.bashrc", "/w/.VSCode/a/b", "/w/x/.claude/settings.local.json"}) {
        CHECK(judge(Operation::create, path) == Kind::forbidden);
    }
    for (const char* path : {"/w/own/.mcp.json", "/w/own/.vscode/a", "/w/.claude/notes", "/w/mcp.json",
                             "/c/x/.vscode", "/tmp/.bashrc"}) {
        CHECK(judge(Operation::create, path) == Kind::allowed);
    }
    CHECK(judge(Operation::remove, "/w/.vscode/a") == Kind::forbidden);
    CHECK(judge(Operation::remove, "/w/x/.vscode/a") == Kind::allowed);
    CHECK(judge(Operation::create, "/usr/x") == Kind::unlisted);
}

TEST_CASE_METHOD(Workspace, "nothing unseen can be put on the way to a denial") {
    for (const char* path : {"/w/.claude", "/w/b"}) {
        CHECK(judge(Operation::make_folder, path) == Kind::allowed);
        CHECK(judge(Operation::put_link, path) == Kind::forbidden);
        CHECK(judge(Operation::put_folder, path) == Kind::only_by_copy);
    }
    CHECK(judge(Operation::take_folder, "/w/a") == Kind::forbidden);
    CHECK(judge(Operation::take_folder, "/w/b") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "globs hold at any depth, and their base is no pattern") {
    policy.globs = {{"/w", "**/*.lock", Access::write, {Origin::file, "g"}},
                    {"/w/[x]", "out/*.map", Access::read, {Origin::file, "h"}}};
    CHECK(judge(Operation::create, "/w/own/p/q.lock") == Kind::forbidden);
    CHECK(judge(Operation::remove, "/w/q.lock/inside") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/[x]/out/a.map") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/x/out/a.map") == Kind::allowed);
    CHECK(judge(Operation::put_link, "/w/[x]/out") == Kind::forbidden);
    CHECK(judge(Operation::put_link, "/w/[x]/other") == Kind::allowed);
    CHECK(Guard(policy).judge_reading("/w/[x]/out/a.map").denies());
    CHECK_FALSE(Guard(policy).judge_reading("/w/q.lock").denies());
}

TEST_CASE_METHOD(Workspace, "every git folder is kept harmless, new or old") {
    for (const std::string folder : {"/w/.git", "/w/own/.git", "/w/bare", "/c/.git"}) {
        CHECK(judge(Operation::create, folder + "/hooks/pre-commit") == Kind::forbidden);
        CHECK(judge(Operation::create, folder + "/hooks/pre-commit.sample") == Kind::allowed);
        CHECK(judge(Operation::put_link, folder + "/hooks") == Kind::forbidden);
        CHECK(judge(Operation::write, folder + "/config") == Kind::forbidden);
        CHECK(judge(Operation::put_file, folder + "/config") == Kind::if_harmless);
        CHECK(judge(Operation::create, folder + "/commondir") == Kind::forbidden);
        CHECK(judge(Operation::create, folder + "/worktrees/x/commondir") == Kind::fixed_content);
        CHECK(judge(Operation::create, folder + "/refs/heads/hooks/config") == Kind::allowed);
    }
    CHECK(judge(Operation::create, "/w/src/hooks/config") == Kind::allowed);
    CHECK(judge(Operation::make_folder, "/w/src/refs") == Kind::if_safe_for_git);
    CHECK(judge(Operation::create, "/w/src/.git") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/empty/.git") == Kind::allowed);
    CHECK(judge(Operation::remove, "/w/.git/config") == Kind::forbidden);
    CHECK(judge(Operation::remove, "/w/own/.git/config") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace,
                 "a folder that cannot be searched is restricted as a git folder, and checked as none") {
    CHECK(judge(Operation::create, "/w/closed/hooks/pre-commit") == Kind::forbidden);
    CHECK(judge(Operation::make_folder, "/w/closed/refs") == Kind::if_safe_for_git);
    CHECK(judge(Operation::make_folder, "/w/bare/refs") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "a hooksPath is guarded in nested repositories and in worktrees") {
    CHECK(judge(Operation::create, "/w/nested/tools/git/pre-commit") == Kind::forbidden);
    CHECK(judge(Operation::put_link, "/w/nested/tools") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/nested/tools/other") == Kind::allowed);
    CHECK(judge(Operation::create, "/w/own/.githooks/pre-commit") == Kind::allowed);
    policy.relative_hooks = {{"/w", ".githooks"}};
    CHECK(judge(Operation::create, "/w/own/.githooks/pre-commit") == Kind::forbidden);
    present.insert("/w/.githooks/pre-commit");
    CHECK(judge(Operation::create, "/w/own/.githooks/pre-commit") == Kind::if_same);
    CHECK(judge(Operation::put_file, "/w/own/.githooks/pre-commit") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/empty/.git") == Kind::allowed);
    present.insert("/w/empty/.githooks");
    CHECK(judge(Operation::create, "/w/empty/.git") == Kind::forbidden);
}

TEST_CASE_METHOD(Workspace, "a top stays one when it is made again") {
    CHECK(judge(Operation::create, "/w/own/.mcp.json") == Kind::allowed);
    policy.tops.emplace_back("/w/own");
    CHECK(judge(Operation::create, "/w/own/.mcp.json") == Kind::forbidden);
    CHECK(judge(Operation::put_folder, "/w/own") == Kind::only_by_copy);
}

TEST_CASE_METHOD(Workspace,
                 "every name in the table is protected, with or without a dot, and names its tool") {
    for (const ProtectedName& each : protected_names()) {
        INFO(each.pattern);
        const std::string path = "/w/x/" + replace_all(each.pattern, "*", "a");
        CHECK(each.pattern == ascii_lower(each.pattern));
        const Reason reason = Guard(policy).judge(Operation::create, path, *this).reason;
        CHECK((reason.code == Reason::protected_name && contains(reason.facts, each.tool)));
        CHECK(ends_in_protected_name(path));
    }
    for (const char* path :
         {"/w/lefthook.md", "/w/.github/workflows/ci.yml", "/w/.config/other", "/w/AGENTS.md"}) {
        CHECK(judge(Operation::create, path) == Kind::allowed);
    }
}

TEST_CASE_METHOD(Workspace, "a git folder gets no link and no remote of the old kind") {
    for (const char* name :
         {"FETCH_HEAD", "logs/HEAD", "objects/pack", "worktrees/w/index", "rebase-merge"}) {
        CHECK(judge(Operation::put_link, concat("/w/bare/", name)) == Kind::forbidden);
        CHECK(judge(Operation::put_link, concat("/w/src/", name)) == Kind::allowed);
    }
    CHECK(judge(Operation::put_link, "/w/.git/tAbC123") == Kind::allowed);
    CHECK(judge(Operation::put_link, "/w/bare/checkout/link") == Kind::allowed);
    CHECK(judge(Operation::create, "/w/.git/remotes/origin") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/.git/refs/remotes/origin") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "what interrupted work goes on with is checked, in git's folders alone") {
    for (const std::string folder : {"/w/.git", "/w/.git/worktrees/inner"}) {
        CHECK(judge(Operation::write, folder + "/rebase-merge/git-rebase-todo") == Kind::edited_aside);
        CHECK(judge(Operation::put_file, folder + "/rebase-merge/git-rebase-todo") == Kind::if_harmless);
        CHECK(judge(Operation::create, folder + "/rebase-merge/strategy") == Kind::if_harmless);
        CHECK(judge(Operation::write, folder + "/sequencer/opts") == Kind::forbidden);
    }
    CHECK(judge(Operation::write, "/w/src/sequencer/opts") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "what another repository's settings name is guarded wherever it lies") {
    near.obeyed = {"/w/shared/hooks"};
    everywhere.obeyed = {"/w/far"};
    CHECK(judge(Operation::create, "/w/shared/hooks/helper.sh") == Kind::forbidden);
    CHECK(judge(Operation::put_link, "/w/shared") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/far/pre-commit") == Kind::forbidden);
    CHECK(judge(Operation::create, "/w/shared/other") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "a remote in the tree cannot be made to lead elsewhere") {
    near.local_remotes = {"/w/own/r"};
    for (const char* path : {"/w/own", "/w/own/r", "/w/own/r.git", "/w/own/r/.git"}) {
        CHECK(judge(Operation::put_link, path) == Kind::forbidden);
        CHECK(judge(Operation::make_folder, path) == Kind::allowed);
    }
    CHECK(judge(Operation::create, "/w/own/r") == Kind::forbidden);
    CHECK(judge(Operation::put_link, "/w/own/rest") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "the entry of a hidden worktree stays") {
    CHECK(judge(Operation::remove, "/w/.git/worktrees/outer/index") == Kind::forbidden);
    CHECK(judge(Operation::take_folder, "/w/.git/worktrees/outer") == Kind::forbidden);
    CHECK(judge(Operation::remove, "/w/.git/worktrees/outer/HEAD.lock") == Kind::allowed);
    CHECK(judge(Operation::remove, "/w/.git/worktrees/inner/index") == Kind::allowed);
    policy.abandoned_worktrees = {"/w/.git/worktrees/outer"};
    CHECK(judge(Operation::remove, "/w/.git/worktrees/outer/index") == Kind::allowed);
}

TEST_CASE_METHOD(Workspace, "a link whose name a glob passes over is allowed") {
    policy.globs = {{"/w", "?/secret", Access::write, {Origin::file, "glob"}}};
    CHECK(judge(Operation::put_link, "/w/ab") == Kind::allowed);
    CHECK(judge(Operation::write, "/w/x/secret") == Kind::forbidden);
}
