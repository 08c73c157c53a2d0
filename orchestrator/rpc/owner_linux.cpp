#include <poll.h>
#include <sys/socket.h>

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/shortage.hpp"

namespace cordon::rpc {
namespace {

// SO_PEERPIDFD, from Linux 6.5.
constexpr int peer_pidfd = 77;

}  // namespace

Result<Standing> Standing::of(std::string_view pid) {
    std::optional<Standing> standing;
    try {
        standing = parse(read_small_file(concat("/proc/", pid, "/status")).value_or(""));
    } catch (const Shortage& cause) {
        return error(cause.what());
    }
    if (!standing) return error("/proc/", pid, "/status does not tell whether it is in a sandbox");
    return *standing;
}

Result<pid_t> verify_user(int socket) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return os_error("it cannot be identified");
    }
    if (peer.uid != ::geteuid()) return error("it belongs to another user");
    return peer.pid;
}

Result<pid_t> verify_owner(int socket, const Standing& own) {
    const pid_t pid = TRY(verify_user(socket));
    if (pid <= 0) return error("it is in another pid namespace");

    const Standing standing = TRY(Standing::of(concat(pid)));
    if (standing.pid_namespaces != own.pid_namespaces || standing.seccomp_filters > own.seccomp_filters) {
        return error("it is inside a sandbox");
    }
    // The pid was the peer's during that look if the peer is still alive after it.
    int number = -1;
    socklen_t size = sizeof number;
    if (::getsockopt(socket, SOL_SOCKET, peer_pidfd, &number, &size) != 0) {
        if (errno == ENOPROTOOPT) return pid;
        return os_error("it cannot be identified");
    }
    const Fd process(number);
    pollfd exit{process.get(), POLLIN, 0};
    if (::poll(&exit, 1, 0) != 0) return error("the process that connected has ended");
    return pid;
}

}  // namespace cordon::rpc
