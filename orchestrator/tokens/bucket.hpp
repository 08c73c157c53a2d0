// A token bucket. Pure.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>

namespace cordon {

struct Rate {
    uint64_t per_minute = 1200;
    uint64_t burst = 200;
};

class Bucket {
public:
    using Time = std::chrono::steady_clock::time_point;

    explicit Bucket(Rate rate)
        : interval_(std::chrono::nanoseconds(std::chrono::minutes(1)) /
                    static_cast<int64_t>(rate.per_minute)),
          slack_(interval_ * static_cast<int64_t>(rate.burst - 1)) {}

    // Zero if one can be taken now.
    std::chrono::nanoseconds wait(Time now) const { return std::max(full_at_ - slack_, now) - now; }
    void take(Time now) { full_at_ = std::max(full_at_, now) + interval_; }

private:
    std::chrono::nanoseconds interval_;
    std::chrono::nanoseconds slack_;
    Time full_at_;
};

}  // namespace cordon
