#include "proto/rules/disk.hpp"

#include <sys/stat.h>

#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

std::optional<bool> Disk::exists(std::string_view path) const {
    struct stat status{};
    if (::lstat(std::string(path).c_str(), &status) == 0) return true;
    return errno == ENOENT || errno == ENOTDIR ? std::optional(false) : std::nullopt;
}

void Disk::assume_unchanged_since(uint64_t folders_moment, uint64_t settings_moment) const {
    if (std::exchange(folders_moment_, folders_moment) != folders_moment) obeyed_.clear();
    if (std::exchange(settings_moment_, settings_moment) != settings_moment) targets_.reset();
}

std::vector<std::string> Disk::obeyed_by_git(std::string_view folder, const BrokerPolicy& policy) const {
    constexpr size_t most_remembered = 32;
    for (const auto& [known, obeyed] : obeyed_) {
        if (known == folder) return obeyed;
    }
    const std::optional<Repository> repository = repository_at(folder, policy);
    const bool is_closed = !repository && errno == EACCES;
    GitTargets targets;
    // The sandbox's own can have no such settings. Those that cannot be read could name anything.
    if (repository ? !is_own(repository->folder) && !add_targets(*repository, policy, targets) : is_closed) {
        return {std::string(folder)};
    }
    if (obeyed_.size() >= most_remembered) obeyed_.clear();
    return obeyed_.emplace_back(folder, std::move(targets.obeyed)).second;
}

const GitTargets& Disk::git_targets(Search search, const BrokerPolicy& policy) const {
    if (!searched_ || search > *searched_) {
        searched_ = search;
        // One that has been moved or closed since the first search still counts.
        for (Repository& each : find_repositories(policy, search)) {
            if (std::ranges::count(repositories_, each.folder, &Repository::folder) == 0) {
                repositories_.push_back(std::move(each));
            }
        }
        targets_.reset();
    }
    if (targets_) return *targets_;
    targets_.emplace(hosts_).users_addresses = addresses_;
    for (const Repository& each : repositories_) add_targets(each, policy, *targets_);
    // The command may have made one at a top since.
    for (const std::string& top : policy.tops) {
        std::optional<Repository> late = repository_at(top, policy);
        if (!late || std::ranges::count(repositories_, late->folder, &Repository::folder) > 0) continue;
        late->is_top = true;
        add_targets(*late, policy, *targets_);
    }
    addresses_ = targets_->users_addresses;
    return *targets_;
}

void Disk::add_hosts_targets(const GitTargets& targets) const {
    hosts_ = targets;
    targets_.reset();
}

void Disk::add_repository(Repository repository, const BrokerPolicy& policy) const {
    if (is_nearby(repository.tree, policy) && !contains(policy.tops, repository.tree) &&
        std::ranges::count(repositories_, repository.folder, &Repository::folder) == 0) {
        repositories_.push_back(std::move(repository));
    }
}

std::string Disk::work_tree_of(std::string_view entry) const {
    return pointed_at_by(join_path(entry, "gitdir"));
}

bool Disk::has_git_pointer(std::string_view folder) const {
    struct stat status{};
    return ::lstat(join_path(folder, ".git").c_str(), &status) == 0 ? !S_ISDIR(status.st_mode)
                                                                    : errno == EACCES;
}

bool Disk::is_empty(std::string_view folder) const {
    const Result<std::vector<FolderEntry>> entries = list_folder(std::string(folder));
    return entries &&
           std::ranges::all_of(*entries, [](const FolderEntry& entry) { return entry.name == ".git"; });
}

}  // namespace cordon
