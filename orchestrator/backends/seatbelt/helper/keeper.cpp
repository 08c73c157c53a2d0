#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/backends/seatbelt/protocol.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/spawn.hpp"

namespace cordon::seatbelt {
namespace {

using Kind = Note::Kind;

[[noreturn]] void become(std::vector<std::string>& argv, bool has_terminal) {
    sigset_t none;
    ::sigemptyset(&none);
    ::close(channel_fd);
    if (::setpgid(0, 0) == 0 && (!has_terminal || ::tcsetpgrp(terminal_fd, ::getpid()) == 0)) {
        ::sigprocmask(SIG_SETMASK, &none, nullptr);
        ::execv(argv.front().c_str(), pointers_to(argv).data());
    }
    (void)write_all(complaint_fd, os_error("cannot start ", quote(argv.front())).message);
    ::_exit(1);
}

void tell(Kind kind, int value) {
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    const auto microseconds = [](const timeval& time) {
        return static_cast<uint64_t>(time.tv_sec * 1'000'000 + time.tv_usec);
    };
    const Note note{kind, value, microseconds(usage.ru_utime) + microseconds(usage.ru_stime),
                    static_cast<uint64_t>(usage.ru_maxrss) * platform::resident_size_unit};
    // An engine that has gone shows as the channel's end.
    (void)write_all(channel_fd, {reinterpret_cast<const char*>(&note), sizeof note});
}

class Keeper {
public:
    Keeper(pid_t command, Fd children) : command_(command), children_(std::move(children)) {}

    void watch() {
        // What the command leaves behind is not our child, so it can only be looked for.
        constexpr int look_interval = 200;
        while (reap()) {
            std::array<pollfd, 2> watched{
                {{children_.get(), POLLIN, 0}, {is_ending_ ? -1 : channel_fd, POLLIN, 0}}};
            ::poll(watched.data(), watched.size(), is_running_ && !is_ending_ ? -1 : look_interval);
            while (platform::take_signal(children_.get()) != 0) {
            }
            if (watched[1].revents != 0) obey();
            if (is_ending_) kill_session(::getpid());
        }
    }

private:
    static std::vector<pid_t> members() {
        std::vector<pid_t> all = platform::processes_in_session(::getpid());
        std::erase(all, ::getpid());
        return all;
    }

    // Whether any process is left.
    bool reap() {
        int status = 0;
        while (is_running_ && ::waitpid(command_, &status, WNOHANG | WUNTRACED) == command_) {
            if (WIFSTOPPED(status)) {
                tell(Kind::stopped, WSTOPSIG(status));
                continue;
            }
            is_running_ = false;
            const bool any_left = !members().empty();
            tell(any_left ? Kind::exited : Kind::tree_ended, status);
            return any_left;
        }
        return is_running_ || !members().empty();
    }

    // Once the command has been waited for, its number may come to mean another's group.
    void signal_group(pid_t group, int number) const {
        const auto is_in_it = [&](pid_t pid) { return ::getpgid(pid) == group; };
        if ((is_running_ && group == command_) || std::ranges::any_of(members(), is_in_it))
            ::kill(-group, number);
    }

    void obey() {
        Note order;
        if (::recv(channel_fd, &order, sizeof order, MSG_WAITALL) != sizeof order) order = {};
        const pid_t foreground = ::tcgetpgrp(terminal_fd);
        if (order.kind == Kind::signal_command) {
            if (is_running_) ::kill(command_, order.value);
        } else if (order.kind == Kind::signal_foreground && foreground > 1) {
            signal_group(foreground, order.value);
        } else if (order.kind == Kind::signal_group || order.kind == Kind::signal_foreground) {
            signal_group(command_, order.value);
        } else {
            is_ending_ = true;
            // It may have moved to the keeper's own group, or be about to leave the session.
            if (is_running_) ::kill(command_, SIGKILL);
        }
    }

    pid_t command_;  // and its process group
    Fd children_;
    bool is_running_ = true;
    bool is_ending_ = false;
};

}  // namespace

void keep(std::vector<std::string> argv) {
    if (::getsid(0) != ::getpid()) throw Failure("a keeper must lead its session");
    sigset_t signals;
    ::sigfillset(&signals);
    ::sigprocmask(SIG_SETMASK, &signals, nullptr);
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGCHLD);
    Fd children = platform::watch_signals(signals);
    if (!children) throw Failure(os_error("cannot watch for signals"));
    const bool has_terminal = ::isatty(terminal_fd) == 1;
    if (has_terminal && ::ioctl(terminal_fd, TIOCSCTTY, 0) != 0)
        throw Failure(os_error("cannot take the terminal"));

    const pid_t command = ::fork();
    if (command < 0) throw Failure(os_error("cannot fork"));
    if (command == 0) become(argv, has_terminal);
    // A pipe must close when the command closes it.
    close_descriptors_except(std::array{channel_fd, terminal_fd, children.get()});
    Keeper(command, std::move(children)).watch();
}

}  // namespace cordon::seatbelt
