#include "proto/base/folders.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <memory>

namespace cordon {

Result<std::vector<FolderEntry>> list_folder(const std::string& path) {
    const std::unique_ptr<DIR, int (*)(DIR*)> folder(::opendir(path.c_str()), ::closedir);
    const int fd = folder ? ::dirfd(folder.get()) : -1;
    if (fd < 0) return os_error("cannot list ", quote(path));
    std::vector<FolderEntry> entries;
    for (;;) {
        errno = 0;
        const dirent* entry = ::readdir(folder.get());
        if (entry == nullptr) break;
        const std::string_view name = entry->d_name;
        if (name == "." || name == "..") continue;
        struct stat status{};
        status.st_mode = DTTOIF(entry->d_type);
        if (entry->d_type == DT_UNKNOWN) ::fstatat(fd, entry->d_name, &status, AT_SYMLINK_NOFOLLOW);
        entries.push_back({std::string(name), S_ISDIR(status.st_mode), S_ISLNK(status.st_mode)});
    }
    if (errno != 0) return os_error("cannot list ", quote(path));
    // Names alone are no use if they cannot be looked up.
    if (::faccessat(fd, ".", X_OK, 0) != 0) return os_error("cannot search ", quote(path));
    return entries;
}

}  // namespace cordon
