#include "native-helper/broker/umasks.hpp"

#include <sys/stat.h>

#include <ctime>

namespace cordon::helper::broker {

int64_t nanoseconds_now() {
    timespec now{};
    ::clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * 1'000'000'000) + now.tv_nsec;
}

void Umasks::adopt(const Caller& caller) {
    constexpr int64_t shelf_life = 20'000'000;
    const int64_t now = nanoseconds_now();
    Known& known = known_.at(static_cast<size_t>(caller.thread()) % known_.size());
    mode_t mask = usual_;
    if (known.thread != caller.thread() || now > known.until) {
        const auto [current, threads] = caller.umask_and_threads();
        mask = current;
        // Another thread could be in the middle of a change that we have already let through.
        known = mask == usual_ && threads == 1 ? Known{caller.thread(), now + shelf_life} : Known();
    }
    if (std::exchange(adopted_, mask) != mask) ::umask(mask);
}

}  // namespace cordon::helper::broker
