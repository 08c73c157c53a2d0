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

Result<Events::Ready> Events::wait(int channel, int listener) {
    std::array<pollfd, 3> watched{
        {{channel, POLLIN, 0}, {child_signals_.get(), POLLIN, 0}, {listener, POLLIN, 0}}};
    if (::poll(watched.data(), watched.size(), -1) < 0 && errno != EINTR) return os_error("poll");
    signalfd_siginfo discarded{};
    if (watched[1].revents != 0 && ::read(child_signals_.get(), &discarded, sizeof discarded) < 0 &&
        errno != EAGAIN) {
        return os_error("cannot read a signal");
    }
    return Ready{watched[0].revents != 0, (watched[2].revents & POLLIN) != 0};
}

}  // namespace cordon::helper
