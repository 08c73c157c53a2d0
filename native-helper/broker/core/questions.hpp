// Asks the engine whether the command may reach a place. Only the engine knows the host rules of the moment,
// and what the host has where the sandbox has a private folder.
#pragma once

#include <optional>

#include "native-helper/clock.hpp"
#include "proto/base/fd.hpp"

namespace cordon::helper::broker {

class Questions {
public:
    explicit Questions(int channel) : channel_(channel) {}

    // As control::Type::may_reach describes. Nothing until `wait_a_moment` has brought the answer.
    std::optional<bool> may_reach(const std::string& place);
    // It can wait on the engine, so it is best not done under the brokers' lock.
    void wait_a_moment();
    void forget();

    // For where the writer has gone on, and what it does next may need the file. It does not wait for ever.
    template <typename Attempt>
    auto once_answered(Attempt check) {
        constexpr int64_t patience_ms = 2000;
        const int64_t deadline = milliseconds_now() + patience_ms;
        auto result = check();
        while (result.failure().is_undecided() && milliseconds_now() < deadline) {
            wait_a_moment();
            result = check();
        }
        return result;
    }

private:
    int channel_;
    std::string open_;  // the place that is being asked about
    Fd answer_;
    std::vector<std::pair<std::string, bool>> answered_;
};

}  // namespace cordon::helper::broker
