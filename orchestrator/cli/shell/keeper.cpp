#include "orchestrator/cli/shell/keeper.hpp"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <charconv>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "orchestrator/support/spawn.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

// Its errors come by the same pipe, each after the program's name.
std::string read_daemons_socket(int pipe) {
    constexpr int patience_ms = 30'000;
    std::vector<std::string> said(1);
    pollfd waiting{pipe, POLLIN, 0};
    for (char letter = 0; ::poll(&waiting, 1, patience_ms) > 0 && ::read(pipe, &letter, 1) == 1;) {
        if (letter != '\n') {
            said.back() += letter;
        } else if (said.back().starts_with('/')) {
            return said.back();
        } else {
            said.emplace_back();
        }
    }
    std::erase(said, "");
    throw Failure("cordond did not start, so nothing ran: ",
                  said.empty() ? "it said nothing" : join(said, "; "));
}

}  // namespace

std::string start_daemon_for(const platform::ProcessFacts& agent, const UserContext& caller) {
    // The agent waits for the end of a call's output, so the keeper must hold none of it.
    const Fd null(::open("/dev/null", O_RDWR | O_CLOEXEC));
    Pipe answer = or_throw(make_pipe());
    const std::array descriptors{null.get(), answer.writer.get(), answer.writer.get()};
    const pid_t first = or_throw(spawn_apart(
        {locate(platform::own_program()).path, std::string(keeper_flag), concat(agent.pid), agent.birth},
        entries_of(caller.environment), descriptors));
    answer.writer.reset();
    ::waitpid(first, nullptr, 0);
    return read_daemons_socket(answer.reader.get());
}

int keep_daemon(std::string_view pid, std::string_view birth, const UserContext& caller) {
    // An agent that cancels a call kills all of that call's descendants.
    const pid_t keeper = ::fork();
    if (keeper < 0) throw Failure(os_error("cannot fork"));
    if (keeper > 0) return 0;

    pid_t number = 0;
    std::from_chars(pid.begin(), pid.end(), number);
    const Fd agent = platform::watch_exit(number);
    if (!agent) throw Failure(os_error("cannot watch process ", pid));
    const std::optional<platform::ProcessFacts> facts = platform::examine_process(number);
    if (!facts || facts->birth != birth) throw Failure("process ", pid, " has ended");

    // The daemon ends when this closes, however the keeper goes.
    const Pipe lifeline = or_throw(make_pipe());
    const std::array descriptors{lifeline.reader.get(), STDOUT_FILENO, STDERR_FILENO};
    const Fd daemon =
        platform::watch_exit(or_throw(spawn_apart({join_path(caller.program_folder, "cordond"), "--private"},
                                                  entries_of(caller.environment), descriptors)));
    for (const int fd : {STDOUT_FILENO, STDERR_FILENO}) ::dup2(STDIN_FILENO, fd);
    std::array<pollfd, 2> ends{{{agent.get(), POLLIN, 0}, {daemon.get(), POLLIN, 0}}};
    while (::poll(ends.data(), ends.size(), -1) < 0 && errno == EINTR) {
    }
    return 0;
}

}  // namespace cordon::cli
