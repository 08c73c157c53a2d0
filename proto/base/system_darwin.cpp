// Nothing here is closed on exec from birth. That is safe, as children get only the descriptors named for
// them.
#include <fcntl.h>
#include <libproc.h>

#include <cstdlib>
#include <vector>

#include "proto/base/system.hpp"

namespace cordon {
namespace {

Fd closed_on_exec(int number) {
    ::fcntl(number, F_SETFD, FD_CLOEXEC);
    return Fd(number);
}

}  // namespace

// The limit can be in the billions, so the kernel is asked which are open.
bool close_between(unsigned first, unsigned last) {
    const int size = ::proc_pidinfo(::getpid(), PROC_PIDLISTFDS, 0, nullptr, 0);
    if (size <= 0) return false;
    std::vector<proc_fdinfo> open(static_cast<size_t>(size) / sizeof(proc_fdinfo));
    const int filled = ::proc_pidinfo(::getpid(), PROC_PIDLISTFDS, 0, open.data(), size);
    if (filled <= 0) return false;
    open.resize(static_cast<size_t>(filled) / sizeof(proc_fdinfo));
    for (const proc_fdinfo& each : open) {
        const auto number = static_cast<unsigned>(each.proc_fd);
        if (number >= first && number <= last) ::close(each.proc_fd);
    }
    return true;
}

Result<Pipe> make_pipe() {
    std::array<int, 2> ends{};
    if (::pipe(ends.data()) != 0) return os_error("cannot make a pipe");
    return Pipe{closed_on_exec(ends[0]), closed_on_exec(ends[1])};
}

// Shared memory cannot be read as a file, so this is a file without a name.
Result<Fd> memory_file(const char* name, std::string_view bytes) {
    std::string path = concat("/tmp/", name, "-XXXXXX");
    Fd file(::mkostemp(path.data(), O_CLOEXEC));
    if (!file || ::unlink(path.c_str()) != 0) return os_error("cannot make a temporary file");
    TRY(write_all(file.get(), bytes));
    if (::lseek(file.get(), 0, SEEK_SET) != 0) return os_error("lseek");
    return file;
}

// Unlike on Linux, it must be readable, and a link at the end is ELOOP too.
Fd try_open_exact(int folder, const std::string& path) {
    return Fd(::openat(folder, path.c_str(), O_EVTONLY | O_NOFOLLOW_ANY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC));
}

bool make_socket_pair(int type, Fd& one, Fd& other) {
    std::array<int, 2> ends{};
    if (::socketpair(AF_UNIX, type, 0, ends.data()) != 0) return false;
    one = closed_on_exec(ends[0]);
    other = closed_on_exec(ends[1]);
    return true;
}

ssize_t send_message(int socket, const msghdr& header, uint64_t /*key*/) {
    return ::sendmsg(socket, &header, MSG_NOSIGNAL);
}

ssize_t receive_message(int socket, msghdr& header, int flags) {
    const ssize_t length = ::recvmsg(socket, &header, flags);
    const cmsghdr* block = length >= 0 ? CMSG_FIRSTHDR(&header) : nullptr;
    if (block == nullptr || block->cmsg_type != SCM_RIGHTS) return length;
    // The block's length counts what did not fit too.
    auto* first = static_cast<cmsghdr*>(header.msg_control);
    first->cmsg_len = std::min(first->cmsg_len, header.msg_controllen);
    for (size_t at = 0; CMSG_LEN(at + sizeof(int)) <= block->cmsg_len; at += sizeof(int)) {
        int number = -1;
        std::memcpy(&number, CMSG_DATA(block) + at, sizeof number);
        closed_on_exec(number).release();
    }
    return length;
}

}  // namespace cordon
