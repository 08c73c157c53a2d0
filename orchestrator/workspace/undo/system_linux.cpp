#include <fcntl.h>
#include <linux/fs.h>
#include <linux/limits.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/xattr.h>

#include <charconv>
#include <csignal>
#include <cstdio>

#include "orchestrator/workspace/undo/system.hpp"
#include "proto/base/fd.hpp"

namespace cordon::undo::system {
namespace {

int64_t in_nanoseconds(const statx_timestamp& time) {
    // A command can set any time, and this wraps in the same way at each look.
    return static_cast<int64_t>((static_cast<uint64_t>(time.tv_sec) * nanoseconds_per_second) + time.tv_nsec);
}

// The calls for attributes take no descriptor of a folder.
std::string path_through(int folder, const std::string& name) {
    return concat("/proc/self/fd/", folder, "/", name);
}

std::optional<std::vector<std::string>> attribute_names(const std::string& path) {
    const ssize_t wanted = ::llistxattr(path.c_str(), nullptr, 0);
    if (wanted == 0 || (wanted < 0 && errno == ENOTSUP)) return std::vector<std::string>();
    std::string list(XATTR_LIST_MAX, '\0');
    const ssize_t length = ::llistxattr(path.c_str(), list.data(), list.size());
    if (length < 0) return std::nullopt;
    list.resize(static_cast<size_t>(length));
    const std::vector<std::string_view> pieces = split(list, '\0');
    std::vector<std::string> names(pieces.begin(), pieces.end());
    std::ranges::sort(names);
    return names;
}

std::string_view take_until_nul(std::string_view& text) {
    const std::string_view taken = text.substr(0, text.find('\0'));
    text.remove_prefix(std::min(taken.size() + 1, text.size()));
    return taken;
}

bool copy_range(int from, int to, off_t start, off_t end) {
    if (::lseek(to, start, SEEK_SET) < 0) return false;
    while (start < end) {
        const ssize_t count = ::sendfile(to, from, &start, static_cast<size_t>(end - start));
        if (count == 0) break;
        if (count < 0 && errno != EINTR) return false;
    }
    return true;
}

}  // namespace

std::optional<State> examine(int folder, const std::string& name) {
    struct statx found{};
    if (::statx(folder, name.c_str(), AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
                &found) != 0) {
        return std::nullopt;
    }
    const uint64_t birth = (found.stx_mask & STATX_BTIME) != 0
                               ? static_cast<uint64_t>(in_nanoseconds(found.stx_btime))
                               : (uint64_t{found.stx_dev_major} << 32U) + found.stx_dev_minor;
    return State{.mode = found.stx_mode,
                 .user = found.stx_uid,
                 .group = found.stx_gid,
                 .names = found.stx_nlink,
                 .size = found.stx_size,
                 .room = found.stx_blocks * S_BLKSIZE,
                 .modified = in_nanoseconds(found.stx_mtime),
                 .changed = in_nanoseconds(found.stx_ctime),
                 .id = {found.stx_ino, birth}};
}

int open_handle(int folder, const std::string& name) {
    return ::openat(folder, name.c_str(), O_PATH | O_NOFOLLOW | O_CLOEXEC);
}

bool set_mode(int handle, mode_t mode) {
    return ::chmod(concat("/proc/self/fd/", handle).c_str(), mode) == 0;
}

std::optional<std::string> read_attributes(int folder, const std::string& name) {
    const std::string path = path_through(folder, name);
    const std::optional<std::vector<std::string>> names = attribute_names(path);
    if (!names) return std::nullopt;
    std::string packed;
    for (const std::string& each : *names) {
        std::string value(XATTR_SIZE_MAX, '\0');
        const ssize_t length = ::lgetxattr(path.c_str(), each.c_str(), value.data(), value.size());
        if (length < 0 && errno == ENODATA) continue;
        if (length < 0) return std::nullopt;
        value.resize(static_cast<size_t>(length));
        packed += concat(each, '\0', length, '\0', value);
    }
    return packed;
}

bool write_attributes(int folder, const std::string& name, std::string_view packed) {
    const std::string path = path_through(folder, name);
    std::optional<std::vector<std::string>> unwanted = attribute_names(path);
    if (!unwanted) return false;
    const auto has_failed = [](int result, const std::string& attribute) {
        return result != 0 && errno != ENOTSUP && !attribute.starts_with("security.");
    };
    std::vector<std::pair<std::string, std::string_view>> wanted;
    while (!packed.empty()) {
        const std::string_view attribute = take_until_nul(packed);
        const std::string_view digits = take_until_nul(packed);
        size_t length = 0;
        std::from_chars(digits.begin(), digits.end(), length);
        packed.remove_prefix(wanted.emplace_back(attribute, packed.substr(0, length)).second.size());
        std::erase(*unwanted, attribute);
    }
    for (const std::string& each : *unwanted) {
        if (has_failed(::lremovexattr(path.c_str(), each.c_str()), each)) return false;
    }
    // An access list sets the mode too, which may take away the right to set the others.
    std::ranges::reverse(wanted);
    return std::ranges::none_of(wanted, [&](const auto& each) {
        return has_failed(
            ::lsetxattr(path.c_str(), each.first.c_str(), each.second.data(), each.second.size(), 0),
            each.first);
    });
}

bool copy_content(int from, int to, uint64_t size) {
    if (size == 0 || ::ioctl(to, FICLONE, from) == 0) return true;
    const auto length = static_cast<off_t>(size);
    for (off_t at = 0; at < length;) {
        const off_t start = ::lseek(from, at, SEEK_DATA);
        if (start < 0 && errno == ENXIO) break;
        const off_t end = start < 0 ? -1 : ::lseek(from, start, SEEK_HOLE);
        if (end < 0) return false;
        at = std::min(end, length);
        if (!copy_range(from, to, start, at)) return false;
    }
    return ::ftruncate(to, length) == 0;
}

void allocate(int file, off_t size) {
    ::posix_fallocate(file, 0, size);
}

std::optional<bool> is_open_for(Use use, int file) {
    // Whoever opens it in this moment sends a signal, and that one is ignored by default.
    if (::fcntl(file, F_SETSIG, SIGURG) != 0 ||
        ::fcntl(file, F_SETLEASE, use == Use::any ? F_WRLCK : F_RDLCK) != 0) {
        return errno == EAGAIN ? std::optional(true) : std::nullopt;
    }
    ::fcntl(file, F_SETLEASE, F_UNLCK);
    return false;
}

bool rename_unless_taken(int folder, const std::string& name, int new_folder, const std::string& new_name) {
    if (::renameat2(folder, name.c_str(), new_folder, new_name.c_str(), RENAME_NOREPLACE) == 0) return true;
    if (errno != EINVAL) return false;
    // NFS lacks the flag.
    if (!examine(new_folder, new_name))
        return ::renameat(folder, name.c_str(), new_folder, new_name.c_str()) == 0;
    errno = EEXIST;
    return false;
}

void name_this_process(const char* name) {
    ::prctl(PR_SET_NAME, name, 0, 0, 0);
}

}  // namespace cordon::undo::system
