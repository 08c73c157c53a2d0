#include "orchestrator/diagnostics/doctor/attempt.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <cstdlib>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/spawn.hpp"
#include "proto/base/fd.hpp"

namespace cordon::doctor {
namespace {

using namespace std::chrono_literals;

constexpr auto patience = 30s;
constexpr size_t most_output = size_t{64} * 1024;
// An exit status is too small for more than errno, so this one stands for a failure without any.
constexpr int no_errno = 255;

struct Ending {
    std::optional<int> status;  // raw; nothing if it took too long
    std::string output;
};

// False if the time ran out first.
bool read_to_end(int fd, std::string& output) {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    for (;;) {
        const auto left = (deadline - std::chrono::steady_clock::now()) / 1ms;
        pollfd wanted{fd, POLLIN, 0};
        if (left <= 0 || ::poll(&wanted, 1, static_cast<int>(left)) == 0) return false;
        std::array<char, 4096> piece{};
        const ssize_t count = ::read(fd, piece.data(), piece.size());
        if (count <= 0) return true;
        if (output.size() < most_output) output.append(piece.data(), static_cast<size_t>(count));
    }
}

// The child has no terminal and no input, and its output is collected.
Ending in_child(const std::function<int()>& work) {
    Pipe pipe = or_throw(make_pipe());
    // If our parent ignored it, there would be no status to wait for.
    (void)std::signal(SIGCHLD, SIG_DFL);
    const pid_t child = ::fork();
    if (child < 0) throw Failure(os_error("cannot fork"));
    if (child == 0) {
        const rlimit no_core{};
        ::setrlimit(RLIMIT_CORE, &no_core);
        ::setsid();
        const int output = ::fcntl(pipe.writer.get(), F_DUPFD_CLOEXEC, 3);
        ::dup2(output, STDOUT_FILENO);
        ::dup2(output, STDERR_FILENO);
        ::close(STDIN_FILENO);
        ::open("/dev/null", O_RDONLY);
        // An exception must not unwind into the parent's code.
        ::_exit([&]() noexcept { return work(); }());
    }
    pipe.writer.reset();
    Ending ending;
    const bool in_time = read_to_end(pipe.reader.get(), ending.output);
    if (!in_time) ::kill(-child, SIGKILL);
    int status = 0;
    if (::waitpid(child, &status, 0) != child) throw Failure(os_error("cannot wait for a child"));
    if (in_time) ending.status = status;
    return ending;
}

Attempt judge(std::string_view name, const Ending& ending, int expected_status) {
    if (!ending.status) return failed_attempt(error(name, " did not end within ", patience.count(), " s"));
    const int status = *ending.status;
    if (WIFSIGNALED(status)) {
        return {false, 0, WTERMSIG(status), concat(name, " was killed: ", ::strsignal(WTERMSIG(status)))};
    }
    Attempt result{WEXITSTATUS(status) == expected_status, 0, 0,
                   join(split(trim(ending.output), '\n'), "; ")};
    if (!result.worked && result.text.empty())
        result.text = concat(name, " exited with ", WEXITSTATUS(status));
    return result;
}

}  // namespace

Attempt failed_attempt(const Error& cause) {
    return {false, cause.number, 0, cause.message};
}

Attempt attempt(std::string_view name, const std::function<Status()>& work) {
    const Ending ending = in_child([&] {
        const Status status = work();
        if (status) return 0;
        std::ignore = write_all(STDERR_FILENO, status.failure().message);
        return status.failure().number != 0 ? status.failure().number : no_errno;
    });
    Attempt result = judge(name, ending, 0);
    if (const int status = ending.status.value_or(0); WIFEXITED(status) && WEXITSTATUS(status) != no_errno) {
        result.error = WEXITSTATUS(status);
    }
    return result;
}

Attempt attempt(Invocation invocation) {
    const Ending ending = in_child([&] {
        if (::chdir(invocation.folder.c_str()) == 0) {
            ::execve(invocation.program.c_str(), pointers_to(invocation.argv).data(),
                     pointers_to(invocation.environment).data());
        }
        std::ignore = write_all(STDERR_FILENO, os_error("cannot start ", quote(invocation.program)).message);
        return no_errno;
    });
    return judge(invocation.argv.front(), ending, invocation.expected_status);
}

}  // namespace cordon::doctor
