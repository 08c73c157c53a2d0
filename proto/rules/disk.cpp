#include "proto/rules/disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/base/fd.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_remembered_folders = 32;
// npm unpacks hundreds of packages at once.
constexpr size_t most_remembered_ways = 1024;

// Nothing if it cannot be told.
std::optional<bool> has_signs_of_git(const Fd& folder) {
    const auto has = [&](const char* name) -> std::optional<bool> {
        struct stat status{};
        if (::fstatat(folder.get(), name, &status, AT_SYMLINK_NOFOLLOW) == 0) return true;
        return errno == ENOENT ? std::optional(false) : std::nullopt;
    };
    if (const std::optional<bool> found = has(".git"); found != false) return found;
    const std::optional<bool> found = has("objects");
    return found == true ? has("refs") : found;
}

}  // namespace

std::optional<bool> Disk::exists(std::string_view path) const {
    before_looking();
    struct stat status{};
    if (::lstat(std::string(path).c_str(), &status) == 0) return true;
    return errno == ENOENT || errno == ENOTDIR ? std::optional(false) : std::nullopt;
}

void Disk::assume_unchanged_since(uint64_t folders_moment, uint64_t settings_moment) const {
    if (std::exchange(folders_moment_, folders_moment) != folders_moment) {
        obeyed_.clear();
        ways_.clear();
    }
    if (std::exchange(settings_moment_, settings_moment) != settings_moment) targets_.reset();
}

std::vector<std::string> Disk::obeyed_by_git(std::string_view folder, const BrokerPolicy& policy) const {
    for (const auto& [known, obeyed] : obeyed_) {
        if (known == folder) return obeyed;
    }
    before_looking();
    const std::optional<Repository> repository = repository_at(folder, policy);
    const bool is_closed = !repository && errno == EACCES;
    GitTargets targets;
    // The sandbox's own can have no such settings. Those that cannot be read could name anything.
    if (repository ? !is_own(repository->folder) && !add_targets(*repository, policy, targets) : is_closed) {
        return {std::string(folder)};
    }
    if (obeyed_.size() >= most_remembered_folders) obeyed_.clear();
    return obeyed_.emplace_back(folder, std::move(targets.obeyed)).second;
}

Disk::Way Disk::known_part_of(std::string_view folder) const {
    std::string_view longest = "/";
    const Way* nearest = nullptr;
    const auto next = std::ranges::lower_bound(ways_, folder, {}, &Way::folder);
    const auto first = next == ways_.begin() ? next : next - 1;
    for (const Way& way : std::span(first, next == ways_.end() ? next : next + 1)) {
        const std::string_view shared = common_folder(folder, way.folder);
        if (shared.size() <= longest.size()) continue;
        longest = shared;
        nearest = &way;
    }
    Way known{std::string(longest), nearest != nullptr ? nearest->repositories : std::vector<size_t>()};
    std::erase_if(known.repositories, [&](size_t length) { return length > longest.size(); });
    return known;
}

void Disk::remember(const Way& way) const {
    if (ways_.size() >= most_remembered_ways) ways_.clear();
    const auto next = std::ranges::lower_bound(ways_, way.folder, {}, &Way::folder);
    if (next != ways_.begin() && is_within(way.folder, (next - 1)->folder)) {
        *(next - 1) = way;
    } else {
        ways_.insert(next, way);
    }
}

// Each folder is looked at once, and from the one above: a path for each would cost the square of the depth.
std::vector<std::string_view> Disk::possible_repositories(std::string_view folder) const {
    Way way = known_part_of(folder);
    const std::vector<std::string_view> unseen = split(relative_to(folder, way.folder), '/');
    const auto end_of = [&](std::string_view name) {
        return static_cast<size_t>(name.end() - folder.begin());
    };
    if (!unseen.empty()) before_looking();
    auto name = unseen.begin();
    for (Fd at; name != unseen.end(); ++name) {
        at = at ? try_open_exact(at.get(), std::string(*name))
                : try_open_exact(AT_FDCWD, std::string(folder.substr(0, end_of(*name))));
        const std::optional<bool> may_be_one = at ? has_signs_of_git(at) : std::nullopt;
        if (!may_be_one) break;
        if (*may_be_one) way.repositories.push_back(end_of(*name));
    }
    if (name != unseen.begin()) {
        way.folder = folder.substr(0, end_of(*(name - 1)));
        remember(way);
    }
    // From a folder on that could not be looked into, any may be one.
    for (; name != unseen.end(); ++name) way.repositories.push_back(end_of(*name));
    std::vector<std::string_view> found;
    found.reserve(way.repositories.size());
    for (const size_t length : way.repositories) found.push_back(folder.substr(0, length));
    std::ranges::reverse(found);
    return found;
}

const GitTargets& Disk::git_targets(Search search, const BrokerPolicy& policy) const {
    if (!searched_ || search > *searched_) {
        searched_ = search;
        before_looking();
        // One that has been moved or closed since the first search still counts.
        for (Repository& each : find_repositories(policy, search)) {
            if (std::ranges::count(repositories_, each.folder, &Repository::folder) == 0) {
                repositories_.push_back(std::move(each));
            }
        }
        targets_.reset();
    }
    if (targets_) return *targets_;
    before_looking();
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
    before_looking();
    return pointed_at_by(join_path(entry, "gitdir"));
}

bool Disk::has_git_pointer(std::string_view folder) const {
    before_looking();
    struct stat status{};
    return ::lstat(join_path(folder, ".git").c_str(), &status) == 0 ? !S_ISDIR(status.st_mode)
                                                                    : errno == EACCES;
}

bool Disk::is_empty(std::string_view folder) const {
    before_looking();
    const Result<std::vector<FolderEntry>> entries = list_folder(std::string(folder));
    return entries &&
           std::ranges::all_of(*entries, [](const FolderEntry& entry) { return entry.name == ".git"; });
}

}  // namespace cordon
