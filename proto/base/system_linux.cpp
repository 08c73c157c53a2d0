#include <fcntl.h>
#include <linux/openat2.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "proto/base/system.hpp"

namespace cordon {
namespace {

// For cordon's own sandboxes, which have no openat2. Leaves errno set if it fails.
Fd open_name_by_name(int folder, const std::string& path) {
    constexpr int flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
    Fd at(::openat(folder, path.starts_with('/') ? "/" : path.empty() ? "" : ".", flags));
    const std::string whole = path.ends_with('/') ? path + "." : path;
    for (const std::string_view name : split(whole, '/')) {
        struct stat status{};
        if (!at || ::fstat(at.get(), &status) != 0) return {};
        if (S_ISLNK(status.st_mode)) {
            errno = ELOOP;
            return {};
        }
        at.reset(::openat(at.get(), std::string(name).c_str(), flags));
    }
    return at;
}

}  // namespace

bool close_between(unsigned first, unsigned last) {
    if (first > last || ::syscall(SYS_close_range, first, last, 0) == 0) return true;
    // Before Linux 5.9, or under a container's filter.
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return false;
    for (rlim_t fd = first; fd <= last && fd < limit.rlim_max; ++fd) ::close(static_cast<int>(fd));
    return true;
}

Result<Pipe> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) return os_error("cannot make a pipe");
    return Pipe{Fd(ends[0]), Fd(ends[1])};
}

Result<Fd> memory_file(const char* name, std::string_view bytes) {
    Fd file(::memfd_create(name, MFD_CLOEXEC));
    if (!file) return os_error("memfd_create");
    TRY(write_all(file.get(), bytes));
    if (::lseek(file.get(), 0, SEEK_SET) != 0) return os_error("lseek");
    return file;
}

Fd try_open_exact(int folder, const std::string& path) {
    open_how how{};
    how.flags = O_PATH | O_NOFOLLOW | O_CLOEXEC;
    how.resolve = RESOLVE_NO_SYMLINKS;
    Fd handle(static_cast<int>(::syscall(SYS_openat2, folder, path.c_str(), &how, sizeof how)));
    if (!handle && errno == ENOSYS) handle = open_name_by_name(folder, path);
    return handle;
}

bool make_socket_pair(int type, Fd& one, Fd& other) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends.data()) != 0) return false;
    one.reset(ends[0]);
    other.reset(ends[1]);
    return true;
}

ssize_t send_message(int socket, const msghdr& header, uint64_t key) {
    return ::syscall(SYS_sendmsg, socket, &header, MSG_NOSIGNAL, 0, 0, key);
}

ssize_t receive_message(int socket, msghdr& header, int flags) {
    return ::recvmsg(socket, &header, flags | MSG_CMSG_CLOEXEC);
}

}  // namespace cordon
