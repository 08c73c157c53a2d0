// A run's timeout, while its policy is being resolved.
#pragma once

#include <chrono>
#include <optional>
#include <stdexcept>

namespace cordon {

// No Failure, as nobody has made a mistake.
struct OutOfTime : std::runtime_error {
    explicit OutOfTime(std::chrono::milliseconds limit)
        : std::runtime_error("the timeout passed while cordon searched for what the policy's globs match"),
          timeout(limit) {}

    std::chrono::milliseconds timeout;
};

struct StartDeadline {
    std::optional<std::chrono::milliseconds> timeout;
    std::chrono::steady_clock::time_point since;

    void check() const {
        if (timeout && std::chrono::steady_clock::now() - since > *timeout) throw OutOfTime(*timeout);
    }
};

}  // namespace cordon
