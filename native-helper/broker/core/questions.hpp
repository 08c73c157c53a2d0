// Asks the engine whether the command may reach a place. Only the engine knows the host rules of the moment,
// and what the host has where the sandbox has a private folder.
#pragma once

#include <optional>

#include "proto/base/fd.hpp"

namespace cordon::helper::broker {

class Questions {
public:
    explicit Questions(int channel) : channel_(channel) {}

    // As control::Type::may_reach describes. Nothing until `wait_a_moment` has brought the answer.
    std::optional<bool> may_reach(const std::string& place);
    // It can wait on the engine, so it is never done under the brokers' lock.
    void wait_a_moment();
    void forget();

private:
    int channel_;
    std::string open_;  // the place that is being asked about
    Fd answer_;
    std::vector<std::pair<std::string, bool>> answered_;
};

}  // namespace cordon::helper::broker
