#include "proto/base/scratch.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <cstdio>

#include "proto/base/folders.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon {
namespace {

constexpr int folder_handle = O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
constexpr int deepest = 32;

// What lies too deep is moved to the top, for another round. `moved` counts those.
void empty(int folder, int top, int depth, size_t& moved) {
    const std::string path = concat("/proc/self/fd/", folder);
    ::chmod(path.c_str(), 0700);
    const Result<std::vector<FolderEntry>> entries = depth <= deepest ? list_folder(path) : error("");
    for (const FolderEntry& entry : entries.or_empty()) {
        const char* name = entry.name.c_str();
        if (::unlinkat(folder, name, 0) == 0) continue;
        const Fd inner(::openat(folder, name, folder_handle));
        if (!inner) continue;
        empty(inner.get(), top, depth + 1, moved);
        if (::unlinkat(folder, name, AT_REMOVEDIR) != 0 && depth == deepest &&
            ::renameat(folder, name, top, concat("deep-", moved).c_str()) == 0) {
            ++moved;
        }
    }
}

}  // namespace

Result<Fd> make_scratch(const std::string& path) {
    Fd folder(::mkdir(path.c_str(), 0700) == 0 ? ::open(path.c_str(), folder_handle) : -1);
    if (!folder) return os_error("cannot make ", quote(path));
    for (const std::string_view name : scratch_folders) {
        if (::mkdirat(folder.get(), std::string(name).c_str(), 0700) == 0) continue;
        const Error cause = os_error("cannot make a folder in ", quote(path));
        remove_scratch(path, folder);
        return cause;
    }
    return folder;
}

void remove_scratch(const std::string& path, const Fd& folder) {
    for (size_t moved = 0, before = 1; moved != before;) {
        before = moved;
        empty(folder.get(), folder.get(), 0, moved);
    }
    ::rmdir(path.c_str());
}

void remove_abandoned_scratch(const std::string& path) {
    const Fd folder(::open(path.c_str(), folder_handle));
    struct stat status{};
    if (folder && ::fstat(folder.get(), &status) == 0 && status.st_uid == ::geteuid())
        remove_scratch(path, folder);
}

}  // namespace cordon
