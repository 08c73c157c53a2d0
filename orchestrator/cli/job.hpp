// Makes cordon stand in for the command towards its caller: signals go in, stops come out.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/cli/terminal.hpp"

namespace cordon::cli {

// The signals that the caller left ignored, as a Request counts them. Then sets up cordon's own.
uint64_t take_over_signals();

class Job {
public:
    using Deliver = std::function<void(int number, SignalTarget target)>;

    // From here on, signals go to `deliver`. `terminal` may be null.
    Job(asio::io_context& loop, Terminal* terminal, Deliver deliver);

    void on_start(Fd commands_terminal, bool has_deadline);
    void on_stop();
    void on_exit();

private:
    void forward(int number);

    Terminal* terminal_;
    Deliver deliver_;
    Watched signals_;
    bool has_deadline_ = false;
    bool stop_wanted_ = false;
};

// A shell leaves its loop after Ctrl-C only if the child died of it. Returns if there is no such shell.
void pass_on_interrupt();

}  // namespace cordon::cli
