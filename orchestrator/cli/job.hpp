// Makes cordon stand in for the command towards its caller: signals go in, stops come out.
#pragma once

#include "orchestrator/cli/terminal.hpp"
#include "orchestrator/engine/run.hpp"

namespace cordon::cli {

// The signals that the caller left ignored, as a Request counts them. Then sets up cordon's own.
uint64_t take_over_signals();

class Job {
public:
    // From here on, signals are held for the command. `terminal` may be null.
    Job(asio::io_context& loop, Terminal* terminal, bool has_deadline);

    // After the run, a signal that asks for an end calls `hurry`, for as long as the job lives.
    Task<RunResult> attend(Run* run, std::function<void()> hurry);

private:
    void forward(int number);
    void on_stop();

    Terminal* terminal_;
    bool has_deadline_;
    Watched signals_;
    Run* run_ = nullptr;
    std::function<void()> hurry_;
    bool stop_wanted_ = false;
};

// A shell leaves its loop after Ctrl-C only if the child died of it. Returns if there is no such shell.
void pass_on_interrupt();

}  // namespace cordon::cli
