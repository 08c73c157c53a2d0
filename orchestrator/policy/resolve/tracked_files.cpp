#include "orchestrator/policy/resolve/tracked_files.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/git_objects.hpp"
#include "proto/rules/git/index.hpp"
#include "proto/rules/git/repositories.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Look = TrackedFile::Look;

constexpr size_t largest_index = size_t{128} << 20U;
constexpr size_t most_files = 5000;
constexpr size_t most_content = 4 * largest_blob;

// What git compares. A file from the second in which the index was written is read anyway.
bool looks_unchanged(const StagedFile& staged, const struct stat& file, const struct stat& index) {
    const auto cut = [](auto number) { return static_cast<uint32_t>(number); };
    return staged.changed == cut(file.st_ctime) && staged.modified == cut(file.st_mtime) &&
           staged.inode == cut(file.st_ino) && staged.size == cut(file.st_size) &&
           staged.user == file.st_uid && staged.group == file.st_gid && file.st_mtime < index.st_mtime;
}

class TrackedFinder {
public:
    explicit TrackedFinder(const Policy& policy)
        : policy_(&policy), view_{.rules = policy.rules, .globs = policy.broker.globs}, guard_(view_) {}

    Tracked find() {
        std::map<std::string, std::set<std::string>> hidden_by_tree;
        for (const PathRule& rule : policy_->rules.deny()) {
            if (!hides(rule.access) || policy_->missing.contains(rule.path) ||
                rule.origin.is_any_of({Origin::private_folder, Origin::hidden_home, Origin::toolchain}))
                continue;
            const std::string tree = work_tree_of(rule.path);
            if (!tree.empty()) hidden_by_tree[tree].emplace(relative_to(rule.path, tree));
        }
        for (const auto& [tree, hidden] : hidden_by_tree) look_in(tree, hidden);
        if (!stored_.empty()) {
            found_.notices.push_back(
                concat(quote(stored_.front()),
                       stored_.size() > 1 ? concat(" and ", stored_.size() - 1, " more are") : " is",
                       " hidden but tracked, so what was committed can still be read from git's objects"));
        }
        return std::move(found_);
    }

private:
    std::string work_tree_of(std::string_view path) const {
        for (std::string_view at = parent_of(path); at != "/" && policy_->rules.decide(at).read;
             at = parent_of(at)) {
            if (exists(join_path(at, ".git"))) return std::string(at);
        }
        return {};
    }

    Fd open_if_visible(const std::string& path) const {
        const Fd folder = guard_.judge_reading(path).denies()
                              ? Fd()
                              : try_open_exact(AT_FDCWD, std::string(parent_of(path)));
        const std::string name(base_name(path));
        struct stat status{};
        if (!folder || ::fstatat(folder.get(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0 ||
            !S_ISREG(status.st_mode))
            return {};
        return Fd(
            ::openat(folder.get(), name.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    }

    void look_in(const std::string& tree, const std::set<std::string>& hidden) {
        std::string own = join_path(tree, ".git");
        if (open_if_visible(own)) own = locate(pointed_at_by(own)).path;
        const bool is_worktree =
            base_name(parent_of(own)) == "worktrees" && exists(join_path(own, "commondir"));
        const std::string common(is_worktree ? parent_of(parent_of(own)) : own);
        const Fd index = open_if_visible(join_path(own, "index"));
        struct stat written{};
        if (!index || ::fstat(index.get(), &written) != 0) return;

        const std::vector<std::string> sorted(hidden.begin(), hidden.end());
        const size_t name_size = object_name_size(
            read_all(open_if_visible(join_path(common, "config")).get(), largest_blob).or_empty());
        GitObjects objects(join_path(common, "objects"),
                           [this](const std::string& path) { return open_if_visible(path); });
        for (const StagedFile& staged :
             files_in_git_index(read_all(index.get(), largest_index).or_empty(), name_size, sorted)) {
            if (found_.files.size() == most_files) break;
            add({.path = join_path(tree, staged.path), .index = join_path(own, "index")}, staged, written,
                objects);
        }
    }

    // A command can write the index, and must not put a file where the policy needs a folder.
    bool is_in_the_way(const std::string& path) const {
        const auto is_there = [&](const std::string& needed) { return is_within(needed, path); };
        return policy_->rules.decide(path).read || policy_->rules.allows_beneath(path) ||
               is_there(policy_->home) || is_there(policy_->workspace) ||
               std::ranges::any_of(policy_->links, is_there, &Link::path) ||
               std::ranges::any_of(policy_->placeholders, is_there) ||
               std::ranges::any_of(policy_->private_folders, is_there, &PathRule::path);
    }

    void add(TrackedFile tracked, const StagedFile& staged, const struct stat& index, GitObjects& objects) {
        const std::string& path = tracked.path;
        const bool is_alone = policy_->rules.decide(parent_of(path)).read;
        if (path != normal_path(path) || is_in_the_way(path) || !seen_.insert(path).second) return;
        // Nor must it learn by the index what else a hidden folder holds.
        struct stat file{};
        if (is_alone && (::fstat(try_open_exact(AT_FDCWD, path).get(), &file) != 0 || !S_ISREG(file.st_mode)))
            return;
        const std::optional<std::string> blob = objects.blob(staged.object);
        if (blob)
            stored_.emplace_back(is_beneath(path, policy_->workspace) ? relative_to(path, policy_->workspace)
                                                                      : path);
        if (!policy_->broker.mode.guards() || policy_->backend == BackendKind::landlock) return;

        // Inside, any other owner has another number. And the broker is not asked before a file is executed.
        const bool can_go_unmasked = is_alone && (file.st_mode & 0111U) == 0 && file.st_uid == ::geteuid() &&
                                     file.st_gid == ::getegid() && policy_->backend != BackendKind::podman;
        // The copy of a folder whose changes are held has other times, and protected folders start with a
        // dot.
        const bool may_be_held = staged.path.starts_with('.') && contains(staged.path, '/');
        tracked.is_executable = staged.is_executable;
        tracked.name = staged.path;
        tracked.object = staged.object;
        if (staged.is_link) {
            const bool can_be_made =
                !is_alone && blob && !blob->empty() && blob->size() < PATH_MAX && !contains(*blob, '\0');
            if (can_be_made) {
                tracked.look = Look::link;
                tracked.content = *blob;
            }
        } else if (can_go_unmasked && !may_be_held && looks_unchanged(staged, file, index)) {
            tracked.look = Look::unmasked;
        } else if (blob && blob->size() == staged.size && content_ + blob->size() <= most_content) {
            // With another size a filter is at work, which would make something else of the blob.
            tracked.look = Look::as_staged;
            tracked.content = *blob;
            content_ += blob->size();
        }
        found_.files.push_back(std::move(tracked));
    }

    const Policy* policy_;
    BrokerPolicy view_;
    Guard guard_;
    Tracked found_;
    std::set<std::string> seen_;
    std::vector<std::string> stored_;
    size_t content_ = 0;
};

}  // namespace

Tracked find_tracked_files(const Policy& policy) {
    return TrackedFinder(policy).find();
}

}  // namespace cordon
