// cordon run.
#include <fcntl.h>
#include <sys/stat.h>

#include <csignal>

#include "orchestrator/cli/job.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/report.hpp"
#include "orchestrator/cli/summary.hpp"
#include "orchestrator/engine/explain.hpp"
#include "orchestrator/engine/sandbox.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon::cli {
namespace {

constexpr size_t most_kept_fds = 100;

void point_at_null(int fd) {
    Fd null(::open("/dev/null", O_RDWR));
    if (null.get() == fd) {
        null.release();
    } else if (null && fd >= 0) {
        ::dup2(null.get(), fd);
    }
}

// To be asked before cordon opens anything of its own, which could take one of these numbers.
std::vector<int> descriptors_to_pass(const std::vector<int>& kept) {
    if (kept.size() > most_kept_fds) {
        throw Failure("--keep-fd can be given at most ", most_kept_fds, " times");
    }
    std::vector<int> fds;
    for (const int fd : kept) {
        if (::fcntl(fd, F_GETFD) < 0) throw Failure("--keep-fd ", fd, ": no such descriptor is open");
        if (!contains(fds, fd)) fds.push_back(fd);
    }
    for (const int fd : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
        if (::fcntl(fd, F_GETFD) < 0) {
            point_at_null(fd);
        } else if (!contains(fds, fd)) {
            fds.push_back(fd);
        }
    }
    return fds;
}

class OneOffRun {
public:
    OneOffRun(const RunOptions& options, const Caller& caller) : options_(&options), caller_(&caller) {
        command_.fds = descriptors_to_pass(options.keep_fds);
        control::Request& request = command_.request;
        request.argv = options.argv;
        request.ignored_signals = take_over_signals();
        request.umask = ::umask(0);
        ::umask(request.umask);
        terminal_ = Terminal::find();
        if (terminal_) terminal_->describe(request);
        std::erase_if(command_.fds, [&](int fd) { return contains(request.terminal_fds, fd); });
        request.passed_fds = command_.fds;
    }

    Task<int> perform(asio::io_context* loop, PolicySpec spec) {
        std::optional<Report> report;
        if (!options_->report.empty()) report.emplace(options_->report, spec, *caller_);
        const std::unique_ptr<Sandbox> sandbox =
            co_await Sandbox::open(loop, std::move(spec), *caller_, log::debug);
        const Policy& policy = sandbox->policy();
        for (const std::string& notice : policy.notices) log::notice(notice);
        if (options_->debug) show_plan(policy, sandbox->describe());

        Job job(*loop, terminal_.get(), policy.timeout.has_value());
        const std::unique_ptr<Run> run = co_await sandbox->start(command_);
        // Whoever is at a pipe's other end must see it close when the command closes it.
        for (const int fd : command_.fds) {
            if (fd != STDERR_FILENO) point_at_null(fd);
        }
        std::function<void()> hurry = [&] { sandbox->cut_connections(); };
        RunResult result = co_await job.attend(run.get(), std::move(hurry));
        if (terminal_) terminal_->pause();
        const bool was_cut_short = result.kill_reason || result.signal != 0;
        co_await sandbox->close(run->left_nothing(), std::chrono::seconds(was_cut_short ? 1 : 15));
        sandbox->complete(result, options_->argv);

        const std::string& program = options_->argv.front();
        if (const auto cause = explain_failure(result, program, policy, *caller_)) {
            result.violations.push_back(*cause);
        }
        summarise(result, program, policy, options_->quiet);
        // The command has run, so its status stands whatever becomes of the report.
        const Status reported = report ? report->write(result) : Status();
        if (!reported) log::notice(concat("--report: ", reported.failure().message));
        if (result.signal == SIGINT && terminal_) pass_on_interrupt();
        co_return result.exit_code;
    }

private:
    const RunOptions* options_;
    const Caller* caller_;
    Command command_;
    std::unique_ptr<Terminal> terminal_;
};

}  // namespace

int execute(const RunOptions& options, const Caller& caller) {
    log::set_debug(options.debug);
    OneOffRun run(options, caller);
    PolicySpec spec = build_spec(options.policy, caller);

    asio::io_context loop(1);
    int status = exit_codes::own_failure;
    asio::co_spawn(loop, run.perform(&loop, std::move(spec)),
                   [&](const std::exception_ptr& failure, int exit_code) {
                       if (failure) std::rethrow_exception(failure);
                       status = exit_code;
                       loop.stop();
                   });
    loop.run();
    return status;
}

}  // namespace cordon::cli
