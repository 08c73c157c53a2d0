#include "native-helper/broker/net/socket_access.hpp"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "proto/base/folders.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t copies_between_sweeps = 32;

uint64_t socket_at(const std::string& path) {
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0) {
        errno = EBADF;
        return 0;
    }
    errno = ENOTSOCK;
    return S_ISSOCK(status.st_mode) ? status.st_ino : 0;
}

// Asked once, since the command's filter and the broker must agree on it.
bool cannot_take_descriptors() {
    static const bool cannot =
        !take_descriptor(open_process(static_cast<uint64_t>(::getpid()), 0), STDIN_FILENO);
    return cannot;
}

}  // namespace

uint64_t socket_number(const CallingThread& caller, int fd) {
    return socket_at(caller.descriptor_path(fd));
}

SocketAccess::SocketAccess() : makes_sockets_(cannot_take_descriptors()) {}

Result<Fd> SocketAccess::borrow(const CallingThread& caller, int fd) const {
    Fd socket;
    if (makes_sockets_) {
        const uint64_t number = socket_number(caller, fd);
        if (number == 0) return Error{{}, errno};
        const auto copy = std::ranges::find(copies_, number, &Copy::number);
        // Any other has been connected or accepted, or is listening.
        if (copy == copies_.end()) return Error{{}, EISCONN};
        socket.reset(::fcntl(copy->socket.get(), F_DUPFD_CLOEXEC, 0));
    } else {
        socket = caller.borrow(fd);
    }
    if (!socket) return Error{{}, errno};
    if (!caller.is_waiting()) return Error{{}, ESRCH};
    return socket;
}

void SocketAccess::keep_copy(int socket) {
    if (copies_.size() >= next_sweep_) drop_closed();
    copies_.push_back({socket_at(own_descriptor(socket)), Fd(::fcntl(socket, F_DUPFD_CLOEXEC, 0))});
}

void SocketAccess::drop_copy(uint64_t number) {
    std::erase_if(copies_, [&](const Copy& copy) { return copy.number == number; });
}

void SocketAccess::drop_once_connected(uint64_t number) {
    for (Copy& copy : copies_) copy.is_connecting = copy.is_connecting || copy.number == number;
}

void SocketAccess::drop_connected() {
    std::erase_if(copies_, [](const Copy& copy) {
        sockaddr_storage peer{};
        socklen_t size = sizeof peer;
        return copy.is_connecting &&
               ::getpeername(copy.socket.get(), reinterpret_cast<sockaddr*>(&peer), &size) == 0;
    });
}

void SocketAccess::drop_closed() {
    std::vector<uint64_t> open;
    const Result<std::vector<FolderEntry>> processes =
        copies_.empty() ? std::vector<FolderEntry>() : list_folder(".");
    for (const FolderEntry& process : processes.or_empty()) {
        if (process.name.front() > '9' || process.name == concat(::getpid())) continue;
        const Result<std::vector<FolderEntry>> descriptors = list_folder(process.name + "/fd");
        for (const FolderEntry& fd : descriptors.or_empty()) {
            open.push_back(socket_at(concat(process.name, "/fd/", fd.name)));
        }
    }
    std::ranges::sort(open);
    std::erase_if(copies_, [&](const Copy& copy) { return !std::ranges::binary_search(open, copy.number); });
    next_sweep_ = 2 * copies_.size() + copies_between_sweeps;
}

}  // namespace cordon::helper::broker
