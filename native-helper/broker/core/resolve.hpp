// Where a caller's path leads. The broker then judges and acts on handles, never on the string again.
#pragma once

#include "native-helper/broker/core/calling_thread.hpp"

namespace cordon::helper::broker {

struct FileStatus {
    mode_t type = 0;  // S_IFMT bits; 0 if nothing is there
    uint64_t device = 0;
    uint64_t inode = 0;
    uint64_t mount = 0;
    uint64_t born = 0;  // in nanoseconds; 0 if the file system does not say
    uint32_t names = 0;
    mode_t mode = 0;

    // Of `fd` itself if `name` is empty. Follows no link.
    static FileStatus of(int fd, const std::string& name = {});
    bool is_same_file_as(const FileStatus& other) const {
        return device == other.device && inode == other.inode && born == other.born;
    }
};

struct ResolvedPath {
    // A name in a folder, or else what a descriptor, a magic link, "." or ".." leads to.
    Fd folder;
    std::string name;
    Fd object;

    std::string path;  // canonical
    FileStatus status;
    bool has_slash = false;

    // On no mount of the sandbox's: a pipe, or a file that it was handed. Its path means nothing here.
    bool is_foreign = false;
    bool is_stand_in = false;        // for a held name that was removed, and stays on the host
    bool has_lost_its_name = false;  // so `path` leads elsewhere, or nowhere

    bool exists() const { return status.type != 0; }
    // For a call that never follows the last name, and so treats a final slash in its own way.
    std::string name_as_written() const { return has_slash ? name + "/" : name; }
    Result<Fd> handle() const;
};

enum class LastName : uint8_t {
    entry,  // the name itself, even before a slash
    unfollowed,
    followed,
    creatable,  // followed, but not before a slash
};

// An error's number is the call's errno. For ENOENT its message is where the path would have led.
Result<ResolvedPath> resolve_path(const CallingThread& caller, int start, const std::string& path,
                                  LastName last);
Result<ResolvedPath> resolve_handle(Fd object);

}  // namespace cordon::helper::broker
