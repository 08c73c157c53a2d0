// The git repository that the workspace belongs to.
#include <sys/stat.h>
#include <unistd.h>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/support/shortage.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// Where a one-line file points, relative to its own folder.
std::optional<Location> pointed_at(const std::string& file, std::string_view prefix) {
    const std::string content = read_small_file(file).value_or("");
    if (content.empty() || !content.starts_with(prefix) || contains(content, '\0')) return std::nullopt;
    return locate(join_path(parent_of(file), trim(std::string_view(content).substr(prefix.size()))));
}

// A command can write the pointer, so it counts only if the other side, which no command could write,
// agrees. The `commondir` file is not consulted: the path itself says where the common folder is.
std::optional<std::string> common_folder_of(const std::string& pointer, const Survey& survey) {
    const std::optional<Location> entry = pointed_at(pointer, "gitdir:");
    if (!entry || entry->kind != FileKind::folder || base_name(parent_of(entry->path)) != "worktrees") {
        return {};
    }
    if (survey.in_writable_tree(*entry) || is_within(entry->path, parent_of(pointer))) return {};
    const std::string back_pointer = join_path(entry->path, "gitdir");
    const std::optional<Location> back = pointed_at(back_pointer, "");
    if (!back || back->path != pointer || survey.in_writable_tree(locate(back_pointer))) return {};
    // A link that the command plants must not turn another worktree's path into ours.
    const auto planted = [&](const Link& link) { return survey.granted.decide(link.path).write; };
    if (std::ranges::any_of(back->links, planted)) return {};

    std::string common(parent_of(parent_of(entry->path)));
    if (survey.holds_home(common) || !is_git_folder(common)) return {};
    return common;
}

std::optional<std::string> git_folder_of(const std::string& tree, const Survey& survey) {
    std::string dot_git = join_path(tree, ".git");
    struct stat status{};
    // git itself distrusts another user's repository.
    if (::lstat(dot_git.c_str(), &status) != 0 || (status.st_uid != ::geteuid() && ::geteuid() != 0)) {
        return {};
    }
    if (S_ISREG(status.st_mode)) return common_folder_of(dot_git, survey);
    if (S_ISDIR(status.st_mode) && is_git_folder(dot_git)) return dot_git;
    return {};
}

bool is_submodule(const std::string& tree) {
    const std::optional<Location> target = pointed_at(join_path(tree, ".git"), "gitdir:");
    const size_t modules = target ? target->path.find("/.git/modules/") : std::string::npos;
    return modules != std::string::npos && is_beneath(tree, target->path.substr(0, modules));
}

bool is_shared_folder(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) != 0 || (status.st_mode & S_ISVTX) != 0;
}

struct Found {
    std::string tree;
    PathRule git_folder;
};

std::optional<Found> find_repository(const Survey& survey) {
    const std::string& workspace = survey.caller->workspace;
    const Decision in_workspace = survey.written.decide(workspace);
    if (!in_workspace.read) return std::nullopt;
    for (std::string tree = workspace; !survey.holds_home(tree) && !is_shared_folder(tree);
         tree = parent_of(tree)) {
        const std::optional<std::string> git_folder = git_folder_of(tree, survey);
        // A command that spoils its own repository must not gain the one around it.
        if (!git_folder && exists(join_path(tree, ".git")) && !is_submodule(tree)) break;
        if (!git_folder) continue;
        const Access access = in_workspace.write ? Access::readwriteexecute : Access::execute;
        return Found{tree, {*git_folder, access, Origin::git}};
    }
    return std::nullopt;
}

}  // namespace

bool is_git_folder(const std::string& path) {
    return std::ranges::all_of(std::array{"HEAD", "objects", "refs"},
                               [&](const char* name) { return exists(join_path(path, name)); });
}

void discover_repository(const Survey& survey, Findings& findings) {
    const std::optional<Found> found = find_repository(survey);
    if (!found) return;
    findings.repository = found->tree;
    findings.allow.push_back({found->tree, Access::execute, Origin::git});
    findings.allow.push_back(found->git_folder);
}

void discover_main_repository(const Survey& survey, Findings& findings) {
    const std::optional<Found> found = find_repository(survey);
    if (found && !is_within(found->git_folder.path, found->tree)) findings.allow.push_back(found->git_folder);
}

// git prunes the entry of a worktree that it cannot find, and the staged work with it.
void discover_worktrees(const PathRules& rules, Findings& findings) {
    std::set<std::string> lists;
    for (const PathRule& rule : rules.allow()) {
        if (!names_writing(rule.access) || rule.origin.is(Origin::cache)) continue;
        lists.insert(
            join_path(rule.path, base_name(rule.path).ends_with(".git") ? "worktrees" : ".git/worktrees"));
        lists.insert(join_path(rule.path, "worktrees"));
    }
    for (const std::string& list : lists) {
        const Result<std::vector<FolderEntry>> entries = unless_shortage(list_folder(list));
        for (const FolderEntry& each : entries.or_empty()) {
            const std::string entry = join_path(list, each.name);
            const std::optional<Location> pointer = pointed_at(join_path(entry, "gitdir"), "");
            if (!pointer || base_name(pointer->path) != ".git" || rules.decide(pointer->path).read) continue;
            // A command can write the entry, and must learn nothing of a folder that does not point back.
            const std::optional<Location> back = pointed_at(pointer->path, "gitdir:");
            if (back && back->path == entry) findings.add_placeholder(*pointer);
            if (pointer->kind == FileKind::missing && pointer->obstacle.empty())
                findings.abandoned_worktrees.push_back(entry);
        }
    }
}

}  // namespace cordon
