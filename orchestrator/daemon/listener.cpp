#include "orchestrator/daemon/listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::daemon {
namespace {

constexpr int first_activated_fd = 3;

// The usual folder is cordon's alone, so it can be put right. One that the user chose is theirs.
void make_private_folder(const std::string& folder, bool is_usual_place) {
    const std::string canonical = locate(folder).path;
    const Fd handle = or_throw(make_folders(canonical));
    struct stat status{};
    if (::fstat(handle.get(), &status) != 0 || !S_ISDIR(status.st_mode) || status.st_uid != ::geteuid()) {
        throw Failure(quote(folder),
                      " is not a folder of yours; set CORDON_SOCKET to a path in one with mode 0700");
    }
    if ((status.st_mode & 077) == 0 || (is_usual_place && ::chmod(canonical.c_str(), 0700) == 0)) return;
    throw Failure("others can enter ", quote(folder), "; put the socket in a folder with mode 0700");
}

Entrance adopt(int fd) {
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    if (::getsockname(fd, reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
        address.sun_family != AF_UNIX || address.sun_path[0] != '/' ||
        socket_option(fd, SO_ACCEPTCONN) <= 0 || ::fcntl(fd, F_SETFD, FD_CLOEXEC) != 0) {
        throw Failure("systemd must pass a unix socket that listens at a path");
    }
    return {address.sun_path, Fd(fd), true};
}

// A stale socket is replaced.
Fd listen_anew(const std::string& path) {
    const Result<Fd> other = rpc::connect_to(path);
    if (other || other.failure().number == EAGAIN)
        throw Failure("another cordond is already running at ", quote(path));
    struct stat status{};
    if (::lstat(path.c_str(), &status) == 0) {
        if (!S_ISSOCK(status.st_mode)) throw Failure(quote(path), " exists and is not a socket");
        ::unlink(path.c_str());
    }
    return or_throw(rpc::listen_at(path));
}

}  // namespace

Listener::Listener(const UserContext& self)
    : for_owner_{self.socket_path()}, notify_socket_(self.variable("NOTIFY_SOCKET").value_or("")) {
    if (self.variable("LISTEN_PID") == concat(::getpid())) {
        const std::string count = self.variable("LISTEN_FDS").value_or("0");
        if (count != "1" && count != "2")
            throw Failure("systemd must pass one socket or two, not ", quote(count));
        for_owner_ = adopt(first_activated_fd);
        if (count == "2") for_holders_ = adopt(first_activated_fd + 1);
    } else {
        create_for_owner(!self.variable("CORDON_SOCKET"));
    }
    if (for_holders_.socket) return;
    create_for_holders(self.variable("CORDON_TOKEN_SOCKET") ? self.token_socket_path()
                                                            : for_owner_.path + ".tokens");
}

Listener::Listener(const std::string& private_path) : for_owner_{private_path}, is_private_(true) {
    make_private_folder(std::string(parent_of(private_path)), true);
    for_owner_.socket = listen_anew(private_path);
    create_for_holders(private_path + ".tokens");
}

void Listener::create_for_owner(bool is_usual_place) {
    const std::string& path = for_owner_.path;
    if (path.empty()) {
        throw Failure("there is no place for the socket; set XDG_RUNTIME_DIR or CORDON_SOCKET");
    }
    make_private_folder(std::string(parent_of(path)), is_usual_place);

    // The lock settles a race between two that start; a call finds one that systemd listens for.
    const std::string lock_path = path + ".lock";
    lock_.reset(::open(lock_path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!lock_) throw Failure(os_error("cannot open ", quote(lock_path)));
    if (::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0) {
        throw Failure("another cordond is already running at ", quote(path));
    }
    for_owner_.socket = listen_anew(path);
}

// The owner is served even if this fails.
void Listener::create_for_holders(std::string path) {
    try {
        for_holders_.socket = listen_anew(path);
        for_holders_.path = std::move(path);
    } catch (const Failure& cause) {
        log::notice(concat("token holders cannot connect: ", cause.what(), "; set CORDON_TOKEN_SOCKET"));
    }
}

void Listener::tell_systemd(std::string_view state) const {
    if (!is_under_systemd()) return;
    if (const Status told = rpc::send_datagram(notify_socket_, state); !told) {
        log::notice(told.failure().message);
    }
}

void Listener::withdraw() const {
    for (const Entrance* each : {&for_owner_, &for_holders_}) {
        if (!each->is_systemds && !each->path.empty()) ::unlink(each->path.c_str());
    }
}

}  // namespace cordon::daemon
