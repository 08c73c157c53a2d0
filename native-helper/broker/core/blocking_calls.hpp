// A call that has to wait, such as opening a FIFO, is made by a child so that the broker never does.
#pragma once

#include <poll.h>

#include "native-helper/broker/core/calling_thread.hpp"

namespace cordon::helper::broker {

// While one lives, every wait is interrupted after about 20 ms.
class Ticking {
public:
    Ticking();
    Ticking(const Ticking&) = delete;
    Ticking& operator=(const Ticking&) = delete;
    ~Ticking();
};

// The end of the wait that a socket's SO_SNDTIMEO allows, which each tick would otherwise start anew.
class SendTimeout {
public:
    explicit SendTimeout(int socket);
    bool has_passed() const;

private:
    std::optional<int64_t> end_;
};

// When a child's wait is interrupted.
enum class Waking : uint8_t {
    each_tick,
    for_the_caller,  // only if that has a signal or is gone, as a FIFO's other end would notice a gap
};

// Like fork. In the child only `kept` and the listener are open.
pid_t fork_for_blocking_call(const CallingThread& caller, std::vector<int> kept, Waking waking);

// A child must not go on opening a FIFO for a caller that has been killed.
void watch_waiting_callers(std::vector<pollfd>& watched);
void end_abandoned_waits();
// For Waking::for_the_caller. The patience is negative if there is no such wait.
int patience_with_waits_ms();
void interrupt_waits_if_due();
// After each reaping, before a pid can be used again.
void forget_ended_waits();

// For after an interruption: how the caller's wait should end, if it has a signal to handle or is gone.
std::optional<Reply> interruption_of(const CallingThread& caller);

// Has a child answer with what `attempt` returns, trying again for as long as that is EINTR.
template <typename Attempt>
Reply answer_from_child(const CallingThread& caller, std::vector<int> kept, Attempt attempt,
                        Waking waking = Waking::each_tick) {
    const pid_t pid = fork_for_blocking_call(caller, std::move(kept), waking);
    if (pid != 0) return pid > 0 ? Reply{Reply::Kind::given} : Reply::failure(EAGAIN);
    for (;;) {
        std::optional<Reply> reply = attempt();
        if (reply->value == -EINTR) reply = interruption_of(caller);
        if (!reply) continue;
        caller.answer(std::move(*reply));
        ::_exit(0);
    }
}

}  // namespace cordon::helper::broker
