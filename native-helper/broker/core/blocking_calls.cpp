#include "native-helper/broker/core/blocking_calls.hpp"

#include <sys/socket.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <csignal>

#include "native-helper/broker/core/turn.hpp"
#include "native-helper/clock.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_waiting = 512;
constexpr int64_t tick_ms = 20;
constexpr timeval tick{0, tick_ms * 1000};
// The kernel's ERESTARTSYS: it runs the handler, then restarts the call or fails it as the handler asked.
constexpr int restart_after_signal = 512;

struct Wait {
    pid_t child;
    Fd callers_process;
    std::optional<CallingThread> watched_caller;
    bool had_signal = false;
};
std::vector<Wait> waits;
int64_t next_look_ms = 0;

int timers = 0;

void set_interruptible(bool on) {
    struct sigaction action{};
    action.sa_handler = [](int) {};
    if (on) ::sigaction(SIGALRM, &action, nullptr);
    sigset_t alarm;
    ::sigemptyset(&alarm);
    ::sigaddset(&alarm, SIGALRM);
    ::sigprocmask(on ? SIG_UNBLOCK : SIG_BLOCK, &alarm, nullptr);
}

void set_ticking(bool on) {
    const itimerval timer = on ? itimerval{tick, tick} : itimerval{};
    ::setitimer(ITIMER_REAL, &timer, nullptr);
    set_interruptible(on);
}

bool is_watched(const Wait& wait) {
    return wait.watched_caller.has_value();
}

bool may_be_interrupted(const CallingThread& caller) {
    const uint64_t pending = caller.status("SigPnd", 16) | caller.last_status("ShdPnd", 16);
    return (pending & ~caller.last_status("SigBlk", 16)) != 0 || !caller.is_waiting();
}

}  // namespace

Ticking::Ticking() {
    if (timers++ == 0) set_ticking(true);
}

Ticking::~Ticking() {
    if (--timers == 0) set_ticking(false);
}

SendTimeout::SendTimeout(int socket) {
    timeval limit{};
    socklen_t size = sizeof limit;
    ::getsockopt(socket, SOL_SOCKET, SO_SNDTIMEO, &limit, &size);
    // More would overflow the clock.
    if ((limit.tv_sec == 0 && limit.tv_usec == 0) || limit.tv_sec > INT32_MAX) return;
    end_ = nanoseconds_now() + (limit.tv_sec * nanoseconds_per_second) + (limit.tv_usec * 1000);
}

bool SendTimeout::has_passed() const {
    return end_ && nanoseconds_now() >= *end_;
}

pid_t fork_for_blocking_call(const CallingThread& caller, std::vector<int> kept, Waking waking) {
    Fd process = open_process(caller.status("Tgid"), 0);
    Result<Pipe> closing = takes_turns() ? make_pipe() : Pipe();
    const pid_t pid = closing && waits.size() < most_waiting ? ::fork() : -1;
    if (pid > 0 && closing->writer) {
        // Until the child has closed its copies of the files that other threads are handing over.
        closing->writer.reset();
        // Not for ever, as a command may be able to stop it.
        pollfd closed{closing->reader.get(), POLLIN, 0};
        ::poll(&closed, 1, 10 * tick_ms);
    }
    const bool ticks = waking == Waking::each_tick;
    if (pid > 0) waits.push_back({pid, std::move(process), ticks ? std::nullopt : std::optional(caller)});
    if (pid != 0) return pid;
    kept.insert(kept.end(),
                {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, caller.listener(), closing->writer.get()});
    std::erase(kept, -1);
    CallingThread::forget_open_files();
    closing->reader.reset();
    close_descriptors_except(kept);
    closing->writer.reset();
    if (!caller.is_waiting()) ::_exit(0);
    if (ticks) {
        static const Ticking until_exit;
    } else {
        set_interruptible(true);
    }
    return 0;
}

void watch_waiting_callers(std::vector<pollfd>& watched) {
    for (const Wait& wait : waits) watched.push_back({wait.callers_process.get(), POLLIN, 0});
}

void end_abandoned_waits() {
    for (Wait& wait : waits) {
        pollfd exit{wait.callers_process.get(), POLLIN, 0};
        if (::poll(&exit, 1, 0) <= 0) continue;
        ::kill(wait.child, SIGKILL);
        // Or the next call could still meet it at the FIFO.
        siginfo_t end{};
        ::waitid(P_PID, static_cast<id_t>(wait.child), &end, WEXITED | WNOWAIT);
        wait.callers_process.reset();
    }
}

int patience_with_waits_ms() {
    if (std::ranges::none_of(waits, is_watched)) return -1;
    return static_cast<int>(std::max<int64_t>(next_look_ms - milliseconds_now(), 0));
}

void interrupt_waits_if_due() {
    if (patience_with_waits_ms() != 0) return;
    for (Wait& wait : waits) {
        const bool has_signal = is_watched(wait) && may_be_interrupted(*wait.watched_caller);
        // Once more afterwards, so that the child sees that another thread has taken it.
        if (std::exchange(wait.had_signal, has_signal) || has_signal) ::kill(wait.child, SIGALRM);
    }
    // Hundreds of them must leave time for other calls.
    next_look_ms = milliseconds_now() + tick_ms + (std::ssize(waits) / 4);
}

void forget_ended_waits() {
    std::erase_if(waits, [](const Wait& wait) { return ::kill(wait.child, 0) != 0; });
}

std::optional<Reply> interruption_of(const CallingThread& caller) {
    static bool had_shared_signal = false;
    const uint64_t unblocked = ~caller.status("SigBlk", 16);
    if ((caller.status("SigPnd", 16) & unblocked) != 0 || !caller.is_waiting()) {
        return Reply::failure(restart_after_signal);
    }
    // Another thread would have taken it by the next tick.
    const bool has_shared_signal = (caller.status("ShdPnd", 16) & unblocked) != 0;
    if (!std::exchange(had_shared_signal, has_shared_signal) || !has_shared_signal) return std::nullopt;
    // A thread that the signal is not meant for would see the kernel's own code.
    const bool is_first_thread = caller.status("Tgid") == static_cast<uint64_t>(caller.thread());
    return Reply::failure(is_first_thread ? restart_after_signal : EINTR);
}

}  // namespace cordon::helper::broker
