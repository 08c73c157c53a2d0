// Grants that are found rather than written.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// What discovery goes by.
struct Survey {
    const UserContext* caller = nullptr;
    std::string home;  // canonical
    PathRules written;
    // The allowances of `written` alone: a denial does not make a file in a writable tree trustworthy.
    PathRules granted;
    const PathRules* ceiling = nullptr;  // a token's

    bool in_writable_tree(const Location& location) const;
    // Granting it would open the whole home folder.
    bool holds_home(std::string_view path) const;
};

// Paths are absolute, but may hold links and need not exist.
struct Findings {
    std::vector<PathRule> allow;
    std::vector<PathRule> deny;
    std::vector<Substitute> substitutes;
    std::vector<SettingsCopy> copies;
    Environment for_copies;                 // which, like those, apply only with a private home
    std::string caches;                     // the workspace's folder for them, if it has one
    std::vector<std::string> placeholders;  // as Policy's; those that turn out visible are dropped
    std::vector<Link> links;                // on the way to them
    std::string repository;                 // the work tree that is opened
    std::vector<std::string> abandoned_worktrees;
    Environment environment;
    std::vector<std::string> notices;

    void add_placeholder(const Location& hidden);
};

void discover_toolchains(const Survey& survey, Findings& findings);
// The files that describe the machine, and the user's account if the usual files lack it.
void discover_machine(const Survey& survey, Findings& findings);
// /etc/passwd with the user's account in it, and `home` as its home. Nothing if the file will do as it is.
std::optional<Substitute> account_at_home(const std::string& home, const PathRules& granted);
void discover_repository(const Survey& survey, Findings& findings);
// Only the repository that a worktree's commits go to.
void discover_main_repository(const Survey& survey, Findings& findings);
// The other worktrees of the repositories at the tops of these writable trees.
void discover_worktrees(const PathRules& rules, Findings& findings);
void discover_git_settings(const Survey& survey, Findings& findings);
// Package managers' settings, as copies without their credentials.
void discover_tool_settings(const Survey& survey, const PolicySpec& spec, Findings& findings);
// The only one that changes anything: it makes the workspace's cache folder.
void discover_caches(const Survey& survey, const std::string& workspace, const Environment& inherited,
                     Findings& findings);

// The runtime on PATH, and what it needs to start.
void discover_wasm_runtime(const Survey& survey, const std::string& project, Findings& findings,
                           WasmRules& wasm);

// Where every workspace's caches live. Empty without a home folder.
std::string workspace_caches(const UserContext& caller);

// Whether a command has started there, as its folder among `caches` shows.
bool has_been_a_workspace(const std::string& folder, const std::string& caches);

// The user's own settings files, whether or not they exist.
std::vector<std::string> global_git_configs(const UserContext& caller);

bool is_git_folder(const std::string& path);

}  // namespace cordon
