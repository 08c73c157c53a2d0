#include "orchestrator/daemon/listener.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "orchestrator/policy/files.hpp"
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

}  // namespace

Listener::Listener(const Caller& self)
    : path_(self.socket_path()), notify_socket_(self.variable("NOTIFY_SOCKET").value_or("")) {
    if (self.variable("LISTEN_PID") == concat(::getpid())) {
        adopt(self.variable("LISTEN_FDS").value_or("0"));
    } else {
        create(!self.variable("CORDON_SOCKET"));
    }
}

void Listener::adopt(const std::string& count) {
    if (count != "1") throw Failure("systemd must pass one socket, not ", quote(count));
    socket_.reset(first_activated_fd);
    sockaddr_un address{};
    socklen_t size = sizeof address - 1;
    int listens = 0;
    socklen_t number_size = sizeof listens;
    if (::getsockname(socket_.get(), reinterpret_cast<sockaddr*>(&address), &size) != 0 ||
        address.sun_family != AF_UNIX || address.sun_path[0] != '/' ||
        ::getsockopt(socket_.get(), SOL_SOCKET, SO_ACCEPTCONN, &listens, &number_size) != 0 || listens == 0 ||
        ::fcntl(socket_.get(), F_SETFD, FD_CLOEXEC) != 0) {
        throw Failure("systemd must pass a unix socket that listens at a path");
    }
    path_ = address.sun_path;
}

void Listener::create(bool is_usual_place) {
    if (path_.empty()) {
        throw Failure("there is no place for the socket; set XDG_RUNTIME_DIR or CORDON_SOCKET");
    }
    make_private_folder(std::string(parent_of(path_)), is_usual_place);

    // The lock settles a race between two that start; the call finds one that systemd listens for.
    const std::string lock_path = path_ + ".lock";
    lock_.reset(::open(lock_path.c_str(), O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    if (!lock_) throw Failure(os_error("cannot open ", quote(lock_path)));
    const bool is_locked_out = ::flock(lock_.get(), LOCK_EX | LOCK_NB) != 0;
    const Result<Fd> other = rpc::connect_to(path_);
    if (is_locked_out || other || other.failure().number == EAGAIN) {
        throw Failure("another cordond is already running at ", quote(path_));
    }
    struct stat status{};
    if (::lstat(path_.c_str(), &status) == 0) {
        if (!S_ISSOCK(status.st_mode)) throw Failure(quote(path_), " exists and is not a socket");
        ::unlink(path_.c_str());
    }
    socket_ = or_throw(rpc::listen_at(path_));
}

void Listener::tell_systemd(std::string_view state) const {
    if (!is_under_systemd()) return;
    if (const Status told = rpc::send_datagram(notify_socket_, state); !told) {
        log::notice(told.failure().message);
    }
}

void Listener::withdraw() const {
    if (lock_) ::unlink(path_.c_str());
}

}  // namespace cordon::daemon
