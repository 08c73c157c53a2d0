#include "native-helper/supervisor/supervisor.hpp"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>

#include "native-helper/supervisor/events.hpp"
#include "native-helper/supervisor/reaper.hpp"

namespace cordon::helper {
namespace {

using control::channel_fd;
using control::Type;

Result<Fd> open_own(const char* path) {
    Fd fd(::open(path, O_RDONLY | O_CLOEXEC));
    if (!fd) return os_error("cannot open ", path);
    return fd;
}

Status announce() {
    const Fd mounts = TRY(open_own("/proc/self/ns/mnt"));
    const Fd network = TRY(open_own("/proc/self/ns/net"));
    // From here on no command can read this process's memory or descriptors.
    if (::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) return os_error("cannot become non-dumpable");
    return control::send(channel_fd, Type::ready, 0, {}, std::array{mounts.get(), network.get()});
}

void fork_reaper(const HelperPolicy& policy, int proc, std::vector<Fd> fds) {
    const pid_t pid = ::fork();
    if (pid == 0) {
        ::close(channel_fd);
        serve_run(policy, proc, std::move(fds));
        ::_exit(0);
    }
    if (pid < 0) (void)control::send(fds.front().get(), Type::failed, 0, os_error("cannot fork").message);
}

void hand_out_socket(int family, int channel) {
    const Fd made(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const std::array passed{made.get()};
    (void)control::send(channel, Type::socket, made ? 0 : errno, {}, std::span(passed).first(made ? 1 : 0));
}

void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
        // Below Landlock ABI 6 a command can stop its reaper.
        if (WIFSTOPPED(status)) ::kill(pid, SIGCONT);
    }
}

Status serve() {
    if (::getpid() != 1) return error("--supervise is for pid 1 of a sandbox");
    const std::string text = TRY(read_all(control::policy_fd, control::policy_limit));
    const HelperPolicy policy = TRY(parse_helper_policy(text, "the sandbox's policy"));
    if (!policy.deny.empty()) return error("a supervisor cannot enforce denials; the mounts must");
    // bwrap's stderr leads to the engine, and is wanted only for bwrap's own complaints.
    if (::dup2(STDOUT_FILENO, STDERR_FILENO) < 0 ||
        !close_descriptors_except(std::array{0, 1, 2, channel_fd})) {
        return os_error("cannot close descriptors");
    }
    // Opened now, since the policy may hide it.
    const Fd proc = TRY(open_own("/proc"));
    Events events = TRY(Events::create());
    TRY(announce());

    for (;;) {
        const bool has_message = TRY(events.wait(channel_fd)).channel;
        reap();
        if (!has_message) continue;
        std::optional<control::Message> message = TRY(control::receive(channel_fd));
        if (!message) return {};
        if (message->type == Type::make_socket && message->fds.size() == 1) {
            hand_out_socket(message->number, message->fds.front().get());
        } else if (message->type == Type::run && message->fds.size() >= 2) {
            fork_reaper(policy, proc.get(), std::move(message->fds));
        } else {
            return error("unexpected control message");
        }
    }
}

}  // namespace

int supervise() {
    const Status served = serve();
    if (served) return 0;
    if (!control::send(channel_fd, Type::failed, 0, served.failure().message)) {
        (void)write_all(STDERR_FILENO, concat("sandbox-helper: ", served.failure().message, "\n"));
    }
    return 1;
}

}  // namespace cordon::helper
