// Answers one run's seccomp notifications. It lives in the run's reaper. See docs/design/broker.md.
//
// Two invariants hold throughout. Letting a call proceed grants nothing: the command's own Landlock domain
// has no write rights where the broker guards, so arguments that change after they were read gain nothing.
// And the broker holds no more than the policy grants: it is inside the same mounts, and a domain of its own.
#pragma once

#include "native-helper/broker/core/context.hpp"
#include "native-helper/confine/seccomp/rules.hpp"

namespace cordon::helper::broker {

class Broker {
public:
    Broker(const BrokerPolicy& policy, const CreatedInside& created, int channel, Lock lock, int landlock_abi,
           pid_t supervisor);

    // A descriptor that the command is to start with.
    void note_handed(int fd);
    // `verdicts` are those of the command's filter.
    void attach(Fd listener, std::vector<seccomp::Verdict> verdicts);

    // Adds what it waits for. After a wait, `serve` takes the same entries back.
    void watch(std::vector<pollfd>& watched) const;
    void serve(std::span<const pollfd> watched);
    void on_children_reaped();
    // How long the wait may last; negative for ever.
    int patience_ms() const;
    // Before the engine is told that the command has ended.
    void flush(bool is_any_process_left);

private:
    void advance();
    void serve_call();

    Reply decide(const CallingThread& caller, const seccomp_data& data);

    Context context_;

    Fd listener_;
    // With each caller. On such a kernel no signal can interrupt a call that is taken up.
    bool shares_cpu_ = false;
    std::optional<seccomp_notif> put_off_;  // for the lock or an answer, while the reaper can be heard
    std::vector<seccomp::Verdict> verdicts_;
};

}  // namespace cordon::helper::broker
