// steady_clock is in the part of the C++ library that the helper does not link.
#pragma once

#include <cstdint>
#include <ctime>

namespace cordon::helper {

constexpr int64_t nanoseconds_per_second = 1'000'000'000;

inline int64_t nanoseconds_now() {
    timespec now{};
    (void)::clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * nanoseconds_per_second) + now.tv_nsec;
}

inline int64_t milliseconds_now() {
    return nanoseconds_now() / (nanoseconds_per_second / 1000);
}

}  // namespace cordon::helper
