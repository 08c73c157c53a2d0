// One command in a sandbox, from its start to its result.
#pragma once

#include <set>

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/engine/result.hpp"

namespace cordon {

class Run {
public:
    Run(asio::io_context& loop, std::unique_ptr<Process> process,
        std::optional<std::chrono::milliseconds> timeout);

    Fd take_terminal() { return process_->take_terminal(); }
    void signal(int number, SignalTarget target);

    // Returns when the command has exited. If it was told to end, what it started is gone by then too.
    Task<RunResult> finish(std::function<void()> on_stop);

    // Whether every process that the command started is known to have ended with it.
    bool left_nothing() const { return left_nothing_; }

private:
    // TERM to the process group, then after a second KILL to everything that the run started.
    void end_tree();
    void record_exit(int status);

    std::unique_ptr<Process> process_;
    Alarm alarm_;
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    std::set<int> signals_sent_;
    bool ending_ = false;
    bool left_nothing_ = false;
    RunResult result_;
};

}  // namespace cordon
