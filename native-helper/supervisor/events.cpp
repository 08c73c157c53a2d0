#include "native-helper/supervisor/events.hpp"

#include <poll.h>
#include <sys/signalfd.h>

#include <csignal>

namespace cordon::helper {

Result<Events> Events::create() {
    sigset_t signals;
    ::sigfillset(&signals);
    ::sigprocmask(SIG_SETMASK, &signals, nullptr);
    ::sigemptyset(&signals);
    ::sigaddset(&signals, SIGCHLD);
    Events events;
    events.child_signals_.reset(::signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
    if (!events.child_signals_) return os_error("signalfd");
    return events;
}

Result<bool> Events::wait(std::vector<pollfd>& watched, int patience_ms) {
    watched.push_back({child_signals_.get(), POLLIN, 0});
    if (::poll(watched.data(), watched.size(), patience_ms) < 0 && errno != EINTR) return os_error("poll");
    const bool has_signal = watched.back().revents != 0;
    watched.pop_back();
    signalfd_siginfo discarded{};
    if (has_signal && ::read(child_signals_.get(), &discarded, sizeof discarded) < 0 && errno != EAGAIN) {
        return os_error("cannot read a signal");
    }
    return has_signal;
}

}  // namespace cordon::helper
