#include "native-helper/broker/core/blocking_calls.hpp"

#include <sys/socket.h>
#include <sys/time.h>

#include <csignal>

#include "native-helper/clock.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_waiting = 512;
constexpr timeval tick{0, 20'000};
// The kernel's ERESTARTSYS: it runs the handler, then restarts the call or fails it as the handler asked.
constexpr int restart_after_signal = 512;

struct Wait {
    pid_t child;
    Fd callers_process;
};
std::vector<Wait> waits;

int timers = 0;

void set_ticking(bool on) {
    sigset_t alarm;
    ::sigemptyset(&alarm);
    ::sigaddset(&alarm, SIGALRM);
    const itimerval timer = on ? itimerval{tick, tick} : itimerval{};
    ::setitimer(ITIMER_REAL, &timer, nullptr);
    ::sigprocmask(on ? SIG_UNBLOCK : SIG_BLOCK, &alarm, nullptr);
}

}  // namespace

Ticking::Ticking() {
    if (timers++ > 0) return;
    struct sigaction action{};
    action.sa_handler = [](int) {};
    ::sigaction(SIGALRM, &action, nullptr);
    set_ticking(true);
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

pid_t fork_for_blocking_call(const CallingThread& caller, std::vector<int> kept) {
    Fd process = open_process(caller.status("Tgid"), 0);
    const pid_t pid = waits.size() < most_waiting ? ::fork() : -1;
    if (pid > 0) waits.push_back({pid, std::move(process)});
    if (pid != 0) return pid;
    kept.insert(kept.end(), {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, caller.listener()});
    std::erase(kept, -1);
    CallingThread::forget_open_files();
    close_descriptors_except(kept);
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
        wait.callers_process.reset();
    }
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
