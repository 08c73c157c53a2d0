// One command, from the request for it to its line in the audit log. Every front end runs commands
// through this, which is why they behave alike.
#pragma once

#include "orchestrator/engine/stages.hpp"

namespace cordon {

class Execution {
public:
    Execution(Engine& engine, Order order, RunObserver observer);

    // Throws if nothing ran, unless that is because it was blocked or told to end.
    Task<RunResult> perform();

    // From when the observer hears that it is starting.
    const Sandbox& sandbox() const { return *admission_.sandbox; }

    // Both work at any stage.
    void signal(int number, SignalTarget target);
    void cancel(Haste haste);

private:
    Task<> carry_out();
    void begin_start();
    void give_start_up_after(std::chrono::milliseconds patience);
    void end_before_start(KillReason reason, int number);

    Assignment assignment_;
    Admission admission_;
    Launched launched_;
    RunResult result_;

    Scope starting_;
    Alarm patience_with_start_;
    bool is_starting_ = false;
    bool has_exited_ = false;
    std::vector<std::pair<int, SignalTarget>> early_signals_;
};

}  // namespace cordon
