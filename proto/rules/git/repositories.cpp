#include "proto/rules/git/repositories.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <climits>

#include "proto/base/fd.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/git/address.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/git/settings.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// The search comes before a run's first change, so it has to be over in about a millisecond.
constexpr size_t near_depth = 2;
constexpr size_t most_near_folders = 1000;
constexpr off_t largest_near_listing = off_t{256} * 1024;

constexpr size_t most_includes = 32;

Fd open_to_read(const std::string& file) {
    return Fd(::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

mode_t type_of(const std::string& path) {
    struct stat status{};
    return ::lstat(path.c_str(), &status) == 0 ? status.st_mode & S_IFMT : 0;
}

void add_once(std::vector<std::string>& paths, std::string path) {
    if (!contains(paths, path)) paths.push_back(std::move(path));
}

void add_with_links(std::vector<std::string>& paths, const std::string& path) {
    Location at = locate(path);
    add_once(paths, normal_path(path));
    add_once(paths, std::move(at.path));
    for (Link& link : at.links) {
        if (!is_within(normal_path(path), link.path)) add_once(paths, std::move(link.path));
    }
}

// With its links as they are written.
std::string pointer_in(const std::string& file, bool needs_prefix = true) {
    constexpr std::string_view prefix = "gitdir:";
    const std::string content = read_all(open_to_read(file).get(), PATH_MAX).or_empty();
    if (needs_prefix && !content.starts_with(prefix)) return {};
    const std::string_view path =
        trim(std::string_view(content).substr(content.starts_with(prefix) ? prefix.size() : 0));
    return path.empty() || contains(path, '\0') ? "" : join_path(parent_of(file), path);
}

void add_conflicts(const Repository& repository, GitTargets& targets) {
    const std::string list =
        read_all(open_to_read(join_path(repository.folder, "MERGE_RR")).get(), git_settings_limit).or_empty();
    for (const std::string_view record : split(list, '\0')) {
        const std::string_view path = conflicted_path(record);
        if (!path.empty()) targets.conflicted.push_back(normal_path(join_path(repository.tree, path)));
    }
}

class Reader {
public:
    Reader(Repository repository, const BrokerPolicy& policy, GitTargets& targets)
        : repository_(std::move(repository)), policy_(&policy), targets_(&targets) {}

    bool read(const std::string& file) {
        const Fd opened = open_to_read(file);
        if (!opened) return errno == ENOENT || errno == ENOTDIR;
        const Result<std::string> text = read_all(opened.get(), git_settings_limit);
        const std::vector<GitSetting> settings = parse_git_config(text.or_empty()).settings;
        for (const GitSetting& setting : settings) {
            if (setting.is("remote", "url")) remotes_.push_back(setting.subsection.value_or(""));
            if (repository_.tree.empty() && setting.is("core", "worktree")) {
                repository_.tree = normal_path(git_path(setting, repository_.folder, policy_->home));
            }
        }
        for (const GitSetting& setting : settings) {
            note_remote(setting);
            // A top repository's are among the policy's denials, unless its settings are held.
            if (repository_.is_top && !policy_->mode.holds()) continue;
            if (setting.is("core", "hookspath")) note_hooks(setting);
            if (setting.is_include() && !include(git_path(setting, parent_of(file), policy_->home)))
                return false;
        }
        return static_cast<bool>(text);
    }

private:
    std::string tree() const { return repository_.tree.empty() ? repository_.folder : repository_.tree; }

    bool include(const std::string& file) {
        if (file.empty() || contains(included_, file)) return true;
        included_.push_back(file);
        add_with_links(targets_->obeyed, file);
        // What the command cannot see, it cannot have closed either.
        return included_.size() <= most_includes &&
               (!policy_->rules.decide(locate(file).path).read || read(file));
    }

    void note_hooks(const GitSetting& setting) {
        const std::string hooks = git_path(setting, tree(), policy_->home);
        if (hooks.empty()) return;
        add_with_links(targets_->obeyed, hooks);
        // The hooks of a push start in the git folder.
        add_once(targets_->obeyed, normal_path(git_path(setting, repository_.folder, policy_->home)));
        if (!setting.value->starts_with('/') && is_beneath(normal_path(hooks), tree())) {
            targets_->relative_hooks.push_back(
                {tree(), std::string(relative_to(normal_path(hooks), tree()))});
        }
    }

    // A branch's remote is taken for an address if no remote has that name.
    void note_remote(const GitSetting& setting) {
        const bool is_address =
            setting.is("remote", "url") || setting.is("remote", "pushurl") || setting.is("submodule", "url");
        if (!setting.value || (!is_address && setting.key != "remote" && setting.key != "pushremote" &&
                               setting.key != "pushdefault")) {
            return;
        }
        const std::optional<GitAddress> address = parse_git_address(*setting.value);
        if (!address) return;
        const bool is_relative = address->host_and_port.empty() && !address->path.starts_with('/');
        if (is_address && !is_relative) add_once(targets_->users_addresses, *setting.value);
        if (address->path.empty() ||
            (!is_address && (address->path == "." || contains(remotes_, address->path))))
            return;
        const std::string path = join_path(tree(), address->path);
        add_with_links(targets_->local_remotes, path);
        for (const char* ending : {"", "/.git", ".git", ".git/.git"}) {
            const std::string pointed = pointer_in(locate(path + ending).path);
            if (!pointed.empty()) add_with_links(targets_->local_remotes, pointed);
        }
    }

    Repository repository_;
    const BrokerPolicy* policy_;
    GitTargets* targets_;
    std::vector<std::string> included_, remotes_;
};

class Finder {
public:
    Finder(const BrokerPolicy& policy, Search search) : policy_(&policy), is_near_(search == Search::near) {}

    // Level by level, so that a limit costs the deepest.
    std::vector<Repository> run() {
        std::vector<std::string> level = policy_->tops;
        for (size_t depth = 0; !level.empty(); ++depth) {
            std::vector<std::string> next;
            for (const std::string& folder : level) {
                const bool is_bare = visit(folder, depth == 0);
                if (!is_bare && (!is_near_ || depth < near_depth)) add_folders_in(folder, next);
            }
            level = std::move(next);
        }
        return std::move(found_);
    }

private:
    // Whether `folder` is itself a git folder.
    bool visit(const std::string& folder, bool is_top) {
        std::optional<Repository> repository = repository_at(folder, *policy_);
        if (!repository) return false;
        repository->is_top = is_top;
        if (std::ranges::count(found_, repository->folder, &Repository::folder) == 0) {
            found_.push_back(*repository);
            add_submodules(join_path(repository->folder, "modules"));
        }
        return is_top && base_name(folder) == ".git";
    }

    // A submodule's name may hold slashes, so its git folder can lie some way down.
    void add_submodules(const std::string& folder) {
        const Result<std::vector<FolderEntry>> entries = list_folder(folder);
        for (const FolderEntry& entry : entries.or_empty()) {
            if (!entry.is_folder) continue;
            const std::string path = join_path(folder, entry.name);
            const bool is_submodule = type_of(join_path(path, "config")) == S_IFREG;
            if (is_submodule) found_.push_back({path, {}});
            add_submodules(is_submodule ? join_path(path, "modules") : path);
        }
    }

    void add_folders_in(const std::string& folder, std::vector<std::string>& folders) {
        struct stat status{};
        // Where a file system counts them, each folder inside adds a link.
        if (::stat(folder.c_str(), &status) != 0 || status.st_nlink == 2) return;
        if (is_near_ && (status.st_size > largest_near_listing || seen_ >= most_near_folders)) return;
        const Result<std::vector<FolderEntry>> entries = list_folder(folder);
        for (const FolderEntry& entry : entries.or_empty()) {
            if (!entry.is_folder || entry.name == ".git" || entry.name == "node_modules") continue;
            if (!is_near_ || ++seen_ <= most_near_folders) folders.push_back(join_path(folder, entry.name));
        }
    }

    const BrokerPolicy* policy_;
    bool is_near_;
    size_t seen_ = 0;
    std::vector<Repository> found_;
};

}  // namespace

std::string pointed_at_by(const std::string& file) {
    const std::string path = pointer_in(file, false);
    return path.empty() ? "" : locate(path).path;
}

std::optional<Repository> repository_at(std::string_view folder, const BrokerPolicy& policy) {
    const std::string dot_git = join_path(folder, ".git");
    const mode_t type = type_of(dot_git);
    if (type == S_IFDIR) return Repository{dot_git, std::string(folder)};
    if (type != 0) {
        const Location at = locate(dot_git);
        const std::string target = at.kind == FileKind::folder ? at.path : pointed_at_by(dot_git);
        if (target.empty() || !policy.rules.decide(target).read) return std::nullopt;
        return Repository{target, std::string(folder)};
    }
    if (type_of(join_path(folder, "objects")) == 0 || type_of(join_path(folder, "refs")) == 0)
        return std::nullopt;
    return Repository{std::string(folder),
                      std::string(base_name(folder) == ".git" ? parent_of(folder) : folder)};
}

std::vector<Repository> find_repositories(const BrokerPolicy& policy, Search search) {
    return Finder(policy, search).run();
}

bool is_nearby(std::string_view folder, const BrokerPolicy& policy) {
    return std::ranges::any_of(policy.tops, [&](const std::string& top) {
        return is_within(folder, top) && split(relative_to(folder, top), '/').size() <= near_depth;
    });
}

bool add_targets(const Repository& repository, const BrokerPolicy& policy, GitTargets& targets) {
    if (!repository.tree.empty()) add_conflicts(repository, targets);
    Reader reader(repository, policy, targets);
    // A folder of that name is no settings file to git.
    const auto read = [&](std::string_view name) {
        const std::string file = join_path(repository.folder, name);
        return type_of(file) == S_IFDIR || reader.read(file);
    };
    return read("config") && read("config.worktree");
}

}  // namespace cordon
