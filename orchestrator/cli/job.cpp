#include "orchestrator/cli/job.hpp"

#include <csignal>

#include "orchestrator/support/platform.hpp"

namespace cordon::cli {
namespace {

struct Route {
    int number;
    SignalTarget target;
};

// What a terminal sends goes to a whole group, as it would outside.
constexpr std::array<Route, 10> routes{{
    {SIGINT, SignalTarget::foreground},
    {SIGQUIT, SignalTarget::foreground},
    {SIGTSTP, SignalTarget::foreground},
    {SIGWINCH, SignalTarget::foreground},
    {SIGHUP, SignalTarget::group},
    {SIGCONT, SignalTarget::group},
    {SIGTERM, SignalTarget::command},
    {SIGUSR1, SignalTarget::command},
    {SIGUSR2, SignalTarget::command},
    {SIGALRM, SignalTarget::command},
}};

sigset_t only(int number) {
    sigset_t set;
    ::sigemptyset(&set);
    ::sigaddset(&set, number);
    return set;
}

// Lets a signal that is otherwise held take its default effect on `pid`, which includes this process.
void let_through(pid_t pid, int number) {
    const sigset_t set = only(number);
    ::kill(pid, number);
    ::pthread_sigmask(SIG_UNBLOCK, &set, nullptr);
    ::pthread_sigmask(SIG_BLOCK, &set, nullptr);
}

Fd hold_signals() {
    sigset_t forwarded;
    ::sigemptyset(&forwarded);
    for (const Route& route : routes) ::sigaddset(&forwarded, route.number);
    sigset_t held = forwarded;
    // The relay asks whether it is in the foreground, rather than being stopped to learn it.
    ::sigaddset(&held, SIGTTIN);
    ::sigaddset(&held, SIGTTOU);
    ::pthread_sigmask(SIG_BLOCK, &held, nullptr);
    Fd fd = platform::watch_signals(forwarded);
    if (!fd) throw Failure(os_error("cannot watch for signals"));
    return fd;
}

}  // namespace

uint64_t take_over_signals() {
    uint64_t ignored = 0;
    for (int number = 1; number <= platform::last_ordinary_signal(); ++number) {
        struct sigaction action{};
        if (::sigaction(number, nullptr, &action) == 0 && action.sa_handler == SIG_IGN) {
            ignored |= uint64_t{1} << static_cast<unsigned>(number - 1);
        }
    }
    // An ignored SIGCHLD would discard our children's statuses.
    std::ignore = ::signal(SIGCHLD, SIG_DFL);
    std::ignore = ::signal(SIGPIPE, SIG_IGN);
    return ignored;
}

Job::Job(asio::io_context& loop, Terminal* terminal, Deliver deliver)
    : terminal_(terminal), deliver_(std::move(deliver)), signals_(loop, hold_signals()) {
    signals_.whenever_readable([this] {
        while (const int number = platform::take_signal(signals_.get())) forward(number);
    });
}

void Job::on_start(Fd commands_terminal, bool has_deadline) {
    has_deadline_ = has_deadline;
    if (terminal_ == nullptr) return;
    terminal_->connect(std::move(commands_terminal));
    terminal_->resume();
}

void Job::on_exit() {
    if (terminal_ != nullptr) terminal_->pause();
}

void Job::forward(int number) {
    // The command's terminal sends the signal itself.
    if (number == SIGWINCH && terminal_ != nullptr) return terminal_->copy_size();
    if (number == SIGTSTP) stop_wanted_ = true;
    deliver_(number, std::ranges::find(routes, number, &Route::number)->target);
}

// A stopped cordon enforces no deadline, and a stopped process group may hold the caller. So a command
// that stops itself takes cordon along only where that is harmless and a shell can bring both back.
void Job::on_stop() {
    const bool typed = terminal_ != nullptr && terminal_->take_suspend_key();
    const bool is_shells_job = terminal_ != nullptr && ::getpgrp() == ::getpid() && !has_deadline_;
    if (!std::exchange(stop_wanted_, false) && !typed && !is_shells_job) return;

    if (terminal_ != nullptr) terminal_->pause();
    // A raw terminal did not tell the rest of the job.
    let_through(typed ? 0 : ::getpid(), SIGTSTP);
    if (terminal_ != nullptr) terminal_->resume();
    // If we were continued, the signal is waiting to be forwarded; an orphaned group never stopped.
    sigset_t pending;
    if (::sigpending(&pending) != 0 || ::sigismember(&pending, SIGCONT) != 1) {
        deliver_(SIGCONT, SignalTarget::group);
    }
}

void pass_on_interrupt() {
    if (::getsid(0) != ::getpid()) let_through(::getpid(), SIGINT);
}

}  // namespace cordon::cli
