#include "proto/rules/disk.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "proto/fd.hpp"
#include "proto/folders.hpp"
#include "proto/rules/git_config.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

constexpr size_t settings_limit = size_t{1} << 20U;
constexpr size_t most_obeyed = 64;
constexpr size_t most_remembered = 32;

void add_obeyed(const std::string& file, std::string_view tree, std::vector<std::string>& obeyed) {
    const Fd settings(::open(file.c_str(), O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
    for (const GitSetting& setting : parse_git_config(*read_all(settings.get(), settings_limit)).settings) {
        if (!setting.is_include() && !setting.is("core", "hookspath")) continue;
        const std::string path = git_path(setting, setting.is_include() ? parent_of(file) : tree, "");
        if (path.empty() || obeyed.size() >= most_obeyed) continue;
        obeyed.push_back(normal_path(path));
        if (setting.is_include()) add_obeyed(path, tree, obeyed);
    }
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
    const std::string file = join_path(folder, ".git/config");
    std::vector<std::string> obeyed;
    if (::access(file.c_str(), R_OK) == 0) {
        add_obeyed(file, folder, obeyed);
    } else if (errno == EACCES) {
        // Settings that cannot be read could name anything.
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
