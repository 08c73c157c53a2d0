// Answers one run's seccomp notifications. It lives in the run's reaper. See docs/design/broker.md.
//
// Two invariants hold throughout. Letting a call proceed grants nothing: the command's own Landlock domain
// has no write rights where the broker guards, so arguments that change after they were read gain nothing.
// And the broker holds no more than the policy grants: it is inside the same mounts, and a domain of its own.
#pragma once

#include <functional>

#include "native-helper/broker/core/calls.hpp"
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

    // Lets it start threads. They call `before_call` with the turn.
    void allow_crew(size_t most_threads, std::function<void()> before_call);

    // Adds what it waits for. The wait is to be a Pause, after which `serve` takes the same entries back.
    void watch(std::vector<pollfd>& watched) const;
    void serve(std::span<const pollfd> watched);
    void on_children_reaped();
    // How long the wait may last; negative for ever.
    int patience_ms() const;
    // Before the engine is told that the command has ended.
    void flush(bool is_any_process_left);

private:
    struct Decision {
        Reply reply;
        std::optional<ResolvedPath> created;  // to be removed if the caller has no room for its descriptor
    };

    void watch_ongoing_work(std::vector<pollfd>& watched) const;
    void advance_if_any(std::span<const pollfd> ongoing);
    void advance();

    void serve_call();
    void serve_call_in_crew();

    // These two need no turn.
    std::optional<DecodedCall> decode_unless_refused(const CallingThread& caller, const seccomp_data& data);
    Reply hand_over(const CallingThread& caller, Reply reply) const;

    Decision take_up(const CallingThread& caller, const seccomp_data& data,
                     const std::optional<DecodedCall>& call);
    Reply decide(const DecodedCall& call);
    Reply refuse_call(const CallingThread& caller, const seccomp_data& data);
    void take_back(const ResolvedPath& created);

    Context context_;

    Fd listener_;
    // With each caller. On such a kernel no signal can interrupt a call that is taken up.
    bool shares_cpu_ = false;
    // For the lock or an answer, while the reaper can be heard. The crew adds what comes meanwhile.
    std::vector<seccomp_notif> put_off_;
    std::function<void()> before_call_;
    std::vector<seccomp::Verdict> verdicts_;
};

}  // namespace cordon::helper::broker
