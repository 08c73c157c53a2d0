#include "orchestrator/backends/seatbelt/private_folder.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <cstdlib>

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::seatbelt {
namespace {

// By descriptor and through no link, since a process that left its session may still be changing it.
void remove_tree(int parent, const std::string& name, size_t depth) {
    constexpr size_t deepest = 128;
    if (::unlinkat(parent, name.c_str(), 0) == 0 || depth > deepest) return;
    // Go makes its module cache read-only.
    ::fchmodat(parent, name.c_str(), 0700, AT_SYMLINK_NOFOLLOW);
    Fd handle(::openat(parent, name.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(handle ? ::fdopendir(handle.get()) : nullptr,
                                                     ::closedir);
    if (!folder) return;
    const int fd = handle.release();
    std::vector<std::string> names;
    while (const dirent* entry = ::readdir(folder.get())) names.emplace_back(entry->d_name);
    for (const std::string& each : names) {
        if (each != "." && each != "..") remove_tree(fd, each, depth + 1);
    }
    ::unlinkat(parent, name.c_str(), AT_REMOVEDIR);
}

}  // namespace

// Inside the folder that it stands for, which other sandboxes' policies hide too.
PrivateFolder::PrivateFolder(const Policy& policy) : policy_(&policy) {
    const auto found = std::ranges::find_if(policy.private_folders, [](const PathRule& folder) {
        return names_writing(folder.access) && !is_within(folder.path, "/dev");
    });
    if (found == policy.private_folders.end()) return;
    std::string name = join_path(found->path, "cordon-XXXXXX");
    if (::mkdtemp(name.data()) == nullptr)
        throw Failure(os_error("cannot make a folder in ", quote(found->path)));
    path_ = std::move(name);
    copy_git_settings();
}

PrivateFolder::~PrivateFolder() {
    if (!path_.empty()) remove_tree(AT_FDCWD, path_, 0);
}

// The original is hidden, and git dies of settings that it may not read.
void PrivateFolder::copy_git_settings() {
    const UserContext command{policy_->workspace, policy_->home, policy_->environment};
    for (const std::string& place : global_git_configs(command)) {
        const auto copy = std::ranges::find(policy_->substitutes, locate(place).path, &Substitute::path);
        if (copy == policy_->substitutes.end() || !copy->hides_secret) continue;
        const std::string path = join_path(path_, ".gitconfig");
        const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0400));
        if (file && write_all(file.get(), copy->content)) git_settings_ = path;
    }
}

void PrivateFolder::announce(Environment& environment) const {
    if (path_.empty()) return;
    environment.try_emplace("TMPDIR", path_);
    for (const char* name : {"TMPDIR", "TMP", "TEMP"}) {
        const auto folder = environment.find(name);
        if (folder != environment.end() &&
            !policy_->rules.decide(locate(join_path(policy_->workspace, folder->second)).path).write) {
            folder->second = path_;
        }
    }
    // For zsh's here-documents.
    environment["TMPPREFIX"] = join_path(path_, "zsh");
    if (!git_settings_.empty()) environment["GIT_CONFIG_GLOBAL"] = git_settings_;
}

}  // namespace cordon::seatbelt
