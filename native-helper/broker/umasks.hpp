// A caller's umask. Asking the kernel costs as much as making the file, so while it is the one that the run
// started with it is remembered, and only a change to another has to be sent to the broker.
#pragma once

#include "native-helper/broker/caller.hpp"

namespace cordon::helper::broker {

class Umasks {
public:
    explicit Umasks(mode_t usual) : usual_(usual) {}

    mode_t usual() const { return usual_; }
    void adopt(const Caller& caller);
    void forget() { known_ = {}; }

private:
    struct Known {
        pid_t thread = 0;
        int64_t until = 0;  // sooner than its number could be another's
    };

    mode_t usual_;
    std::optional<mode_t> adopted_;
    std::array<Known, 8> known_;
};

int64_t nanoseconds_now();

}  // namespace cordon::helper::broker
