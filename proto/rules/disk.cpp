#include "proto/rules/disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/fd.hpp"
#include "proto/folders.hpp"
#include "proto/rules/git_config.hpp"
#include "proto/rules/git_settings.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t most_obeyed = 64;
constexpr size_t most_remembered = 32;

// False if not all could be read.
bool add_obeyed(const std::string& file, std::string_view tree, std::vector<std::string>& obeyed) {
    const Fd settings(::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    if (!settings) return errno == ENOENT || errno == ENOTDIR;
    const Result<std::string> text = read_all(settings.get(), git_settings_limit);
    for (const GitSetting& setting : parse_git_config(*text).settings) {
        if (!setting.is_include() && !setting.is("core", "hookspath")) continue;
        const std::string path = git_path(setting, setting.is_include() ? parent_of(file) : tree, "");
        if (path.empty() || contains(obeyed, normal_path(path))) continue;
        obeyed.insert(obeyed.end(), {normal_path(path), locate(path).path});
        // The hooks of a push start in the git folder.
        if (!setting.is_include()) {
            obeyed.push_back(normal_path(git_path(setting, join_path(tree, ".git"), "")));
        }
        if (obeyed.size() > most_obeyed || (setting.is_include() && !add_obeyed(path, tree, obeyed))) {
            return false;
        }
    }
    return static_cast<bool>(text);
}

}  // namespace

std::optional<bool> Disk::exists(std::string_view path) const {
    struct stat status{};
    if (::lstat(std::string(path).c_str(), &status) == 0) return true;
    return errno == ENOENT || errno == ENOTDIR ? std::optional(false) : std::nullopt;
}

void Disk::assume_unchanged_since(uint64_t moment) const {
    if (std::exchange(moment_, moment) != moment) obeyed_.clear();
}

std::vector<std::string> Disk::obeyed_by_git(std::string_view folder) const {
    for (const auto& [known, obeyed] : obeyed_) {
        if (known == folder) return obeyed;
    }
    const std::string repository = join_path(folder, ".git");
    struct stat status{};
    const bool is_there = ::lstat(repository.c_str(), &status) == 0;
    std::vector<std::string> obeyed;
    // The sandbox's own can have no such settings. Those that cannot be read could name anything.
    if (is_there ? S_ISDIR(status.st_mode) && !is_own(repository) &&
                       !add_obeyed(repository + "/config", folder, obeyed)
                 : errno == EACCES) {
        return {std::string(folder)};
    }
    if (obeyed_.size() >= most_remembered) obeyed_.clear();
    return obeyed_.emplace_back(folder, std::move(obeyed)).second;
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
