#include "orchestrator/rpc/owner.hpp"

#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <charconv>

#include "orchestrator/policy/files.hpp"
#include "orchestrator/support/digest.hpp"
#include "proto/control.hpp"

namespace cordon::rpc {
namespace {

// SO_PEERPIDFD, from Linux 6.5.
constexpr int peer_pidfd = 77;

}  // namespace

std::optional<Standing> Standing::parse(std::string_view status) {
    Standing standing;
    bool has_filter_count = false;
    // The kernel escapes line ends in a process's name, so no line here is the process's own.
    for (const std::string_view line : split(status, '\n')) {
        const std::vector<std::string_view> fields = split(line, '\t');
        if (fields.size() < 2) continue;
        if (fields[0] == "State:" && (fields[1].starts_with('Z') || fields[1].starts_with('X'))) {
            return std::nullopt;
        }
        if (fields[0] == "NSpid:") standing.pid_namespaces = fields.size() - 1;
        if (fields[0] == "Seccomp_filters:") {
            has_filter_count =
                std::from_chars(fields[1].begin(), fields[1].end(), standing.seccomp_filters).ec ==
                std::errc();
        }
    }
    return has_filter_count && standing.pid_namespaces > 0 ? std::optional(standing) : std::nullopt;
}

Result<Standing> Standing::of(std::string_view pid) {
    const std::optional<Standing> standing =
        parse(read_small_file(concat("/proc/", pid, "/status")).value_or(""));
    if (!standing) return error("/proc/", pid, "/status does not tell whether it is in a sandbox");
    return *standing;
}

Result<pid_t> verify_owner(int socket, const Standing& own) {
    ucred peer{};
    socklen_t size = sizeof peer;
    if (::getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) {
        return os_error("it cannot be identified");
    }
    if (peer.uid != ::geteuid()) return error("it belongs to another user");
    if (peer.pid <= 0) return error("it is in another pid namespace");

    const Standing standing = TRY(Standing::of(concat(peer.pid)));
    if (standing.pid_namespaces != own.pid_namespaces || standing.seccomp_filters > own.seccomp_filters) {
        return error("it is inside a sandbox");
    }
    // The pid was the peer's during that look if the peer is still alive after it.
    int number = -1;
    size = sizeof number;
    if (::getsockopt(socket, SOL_SOCKET, peer_pidfd, &number, &size) != 0) {
        if (errno == ENOPROTOOPT) return peer.pid;
        return os_error("it cannot be identified");
    }
    const Fd process(number);
    pollfd exit{process.get(), POLLIN, 0};
    if (::poll(&exit, 1, 0) != 0) return error("the process that connected has ended");
    return peer.pid;
}

std::string surroundings() {
    std::string all =
        concat(CORDON_VERSION, " ", control::protocol, " ", ::getuid(), " ", ::geteuid(), " ", ::getegid());
    std::vector<gid_t> groups(static_cast<size_t>(std::max(::getgroups(0, nullptr), 0)));
    groups.resize(
        static_cast<size_t>(std::max(::getgroups(static_cast<int>(groups.size()), groups.data()), 0)));
    for (const gid_t group : groups) all += concat(",", group);
    for (const char* path :
         {"/", "/proc/self/ns/mnt", "/proc/self/ns/net", "/proc/self/ns/user", "/proc/self/ns/uts"}) {
        struct stat status{};
        ::stat(path, &status);
        all += concat(" ", status.st_dev, ":", status.st_ino);
    }
    return sha256_hex(all).substr(0, 32);
}

}  // namespace cordon::rpc
