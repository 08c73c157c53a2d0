#include "orchestrator/support/child.hpp"

#include <poll.h>
#include <sys/wait.h>

#include <csignal>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shortage.hpp"
#include "orchestrator/support/spawn.hpp"

namespace cordon {

std::unique_ptr<Child> Child::spawn(asio::io_context& loop, std::vector<std::string> argv,
                                    std::span<const int> descriptors) {
    const Result<pid_t> pid = unless_shortage(spawn_apart(std::move(argv), {}, descriptors));
    if (pid) return std::make_unique<Child>(loop, *pid);
    if (pid.failure().number == 0) throw Failure(pid.failure());
    throw Unavailable(pid.failure());
}

std::unique_ptr<Child> Child::fork(asio::io_context& loop, const std::function<int()>& work) {
    const pid_t pid = ::fork();
    if (pid < 0) throw Failure(os_error("cannot fork"));
    // An exception must not unwind into the parent's code.
    if (pid == 0) ::_exit([&]() noexcept { return work(); }());
    return std::make_unique<Child>(loop, pid);
}

Child::Child(asio::io_context& loop, pid_t pid) : pid_(pid) {
    Fd handle = platform::watch_exit(pid);
    if (!handle) {
        const Error cause = os_error("cannot watch a child process");
        kill();
        reap();
        throw_if_shortage(cause);
        throw Unavailable(cause);
    }
    exit_.emplace(loop, std::move(handle));
}

Child::~Child() {
    kill();
    reap();
}

Task<int> Child::wait() {
    if (exit_) co_await exit_->readable();
    co_return reap();
}

void Child::reap_when_done() {
    exit_->whenever_readable([this] {
        reap();
        exit_->close();
    });
}

void Child::on_exit(std::function<void()> callback) {
    exit_->whenever_readable([this, call = std::move(callback)] {
        // Asio can wake a waiter for an event of the descriptor that last had this number.
        pollfd now{exit_->get(), POLLIN, 0};
        if (::poll(&now, 1, 0) <= 0) return;
        exit_->stop_calling_back();
        call();
    });
}

void Child::kill() const {
    if (status_) return;
    // Its group too, if it leads one: a bwrap that is killed early leaves a child waiting for it.
    if (::kill(-pid_, SIGKILL) != 0) ::kill(pid_, SIGKILL);
}

int Child::reap() {
    if (status_) return *status_;
    int status = -1;
    while (::waitpid(pid_, &status, 0) < 0 && errno == EINTR) {
    }
    status_ = status;
    return status;
}

}  // namespace cordon
