#include "orchestrator/daemon/private.hpp"

#include <sys/un.h>
#include <sys/utsname.h>

#include <array>
#include <thread>

#include "orchestrator/rpc/sockets.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/random.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::daemon {
namespace {

// Machines may share a home folder, and each other's sockets would look dead to them.
std::string this_machines_socket_prefix() {
    utsname system{};
    ::uname(&system);
    return sha256_hex(system.nodename).substr(0, 4);
}

// Those of daemons that were killed. A young one may be about to listen.
void remove_dead_private_sockets(const std::string& folder, std::string_view prefix) {
    constexpr time_t youth_seconds = 60;
    const Result<std::vector<FolderEntry>> entries = list_folder(folder);
    for (const FolderEntry& entry : entries.or_empty()) {
        const std::string path = join_path(folder, entry.name);
        struct stat status{};
        if (!entry.name.starts_with(prefix) || ::lstat(path.c_str(), &status) != 0 ||
            !S_ISSOCK(status.st_mode) || ::time(nullptr) - status.st_mtime < youth_seconds) {
            continue;
        }
        const Result<Fd> other = rpc::connect_to(path);
        if (!other && other.failure().number == ECONNREFUSED) ::unlink(path.c_str());
    }
}

void wait_for_starters_end(const Fd& parent) {
    std::array<pollfd, 2> watched{{{parent.get(), POLLIN, 0}, {STDIN_FILENO, POLLIN, 0}}};
    std::array<char, 512> ignored{};
    for (;;) {
        if (::poll(watched.data(), watched.size(), -1) < 0) continue;
        if (watched[0].revents != 0 || ::read(STDIN_FILENO, ignored.data(), ignored.size()) <= 0) return;
    }
}

}  // namespace

std::string private_socket_path(const UserContext& self) {
    or_throw(open_state_folder(self));
    const std::string prefix = this_machines_socket_prefix();
    const std::string name = prefix + random_hex(4);
    for (const std::string& base : {self.state_home(), self.runtime_folder()}) {
        const std::string folder = base.empty() ? "" : locate(join_path(base, "cordon/rpc")).path;
        if (folder.empty() || concat(folder, "/", name, ".tokens").size() >= sizeof sockaddr_un::sun_path)
            continue;
        remove_dead_private_sockets(folder, prefix);
        return join_path(folder, name);
    }
    throw Failure("the path of ", quote(self.state_home()),
                  " is too long for a socket; set XDG_RUNTIME_DIR to a folder of yours with a short path");
}

// Neither sign is enough alone: the starter's forks keep the pipe open, and it may be gone already.
void end_with_starter() {
    Fd parent = platform::watch_exit(::getppid());
    sigset_t all;
    sigset_t kept;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &kept);
    // One that is ignored, as the starter may have left it, would be lost on macOS.
    std::ignore = ::signal(SIGTERM, SIG_DFL);
    std::thread([parent = std::move(parent)] {
        wait_for_starters_end(parent);
        ::kill(::getpid(), SIGTERM);
    }).detach();
    // It waits for the server, which removes the sockets.
    ::sigaddset(&kept, SIGTERM);
    ::pthread_sigmask(SIG_SETMASK, &kept, nullptr);
}

}  // namespace cordon::daemon
