#include "orchestrator/support/child.hpp"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <csignal>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/shortage.hpp"

namespace cordon {

std::unique_ptr<Child> Child::spawn(asio::io_context& loop, std::vector<std::string> argv,
                                    std::span<const int> descriptors) {
    // Copies above the targets, so that placing one cannot overwrite another.
    const auto count = static_cast<int>(descriptors.size());
    std::vector<Fd> sources;
    for (const int fd : descriptors) {
        if (!sources.emplace_back(::fcntl(fd, F_DUPFD_CLOEXEC, count))) {
            throw Failure(os_error("cannot copy a descriptor"));
        }
    }
    std::vector<char*> words;
    words.reserve(argv.size() + 1);
    for (std::string& word : argv) words.push_back(word.data());
    words.push_back(nullptr);

    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    sigset_t all;
    sigset_t none;
    ::sigfillset(&all);
    ::sigemptyset(&none);
    ::posix_spawn_file_actions_init(&actions);
    ::posix_spawnattr_init(&attributes);
    ::posix_spawnattr_setsigdefault(&attributes, &all);
    ::posix_spawnattr_setsigmask(&attributes, &none);
    short flags = POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSIGMASK;
    int failure = ::posix_spawn_file_actions_addchdir_np(&actions, "/");
    for (int target = 0; target < count && failure == 0; ++target) {
        failure =
            ::posix_spawn_file_actions_adddup2(&actions, sources[static_cast<size_t>(target)].get(), target);
    }
    if (failure == 0) failure = platform::close_rest_on_spawn(actions, flags, count);
    ::posix_spawnattr_setflags(&attributes, flags);
    pid_t pid = 0;
    if (failure == 0) {
        failure = ::posix_spawn(&pid, words.front(), &actions, &attributes, words.data(), &words.back());
    }
    ::posix_spawnattr_destroy(&attributes);
    ::posix_spawn_file_actions_destroy(&actions);
    if (failure != 0) {
        const Error cause{concat("cannot start ", quote(argv.front()), ": ", std::strerror(failure)),
                          failure};
        throw_if_shortage(cause);
        throw Unavailable(cause);
    }
    return std::make_unique<Child>(loop, pid);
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
