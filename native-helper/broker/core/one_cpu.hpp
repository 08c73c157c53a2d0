// The kernel passes a call and its answer on one CPU, but wakes another to hand over a descriptor. That can
// take as long as all else in making a file. So the caller is kept on the broker's CPU for that moment.
#pragma once

#include <sched.h>

#include "native-helper/broker/core/calling_thread.hpp"

namespace cordon::helper::broker {

class OnOurCpu {
public:
    // The caller must stay in its call for as long as this lives, so that it never sees the change.
    explicit OnOurCpu(const CallingThread& caller);
    OnOurCpu(const OnOurCpu&) = delete;
    OnOurCpu& operator=(const OnOurCpu&) = delete;
    ~OnOurCpu();

    bool holds() const { return thread_ != 0; }

private:
    pid_t thread_ = 0;
    cpu_set_t before_{};
    cpu_set_t ours_{};
};

}  // namespace cordon::helper::broker
