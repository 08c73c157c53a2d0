// One command in a sandbox, from its start to its result.
#pragma once

#include <set>

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/engine/allowance.hpp"

namespace cordon {

enum class Haste : uint8_t { with_grace, at_once };

class Run {
public:
    // `allowance` is null for an excluded command.
    Run(asio::io_context& loop, std::unique_ptr<Process> process,
        std::optional<std::chrono::milliseconds> timeout, std::unique_ptr<Allowance> allowance);

    Fd take_terminal() { return process_->take_terminal(); }
    void signal(int number, SignalTarget target);
    void cancel(Haste haste);

    // Returns when the command has exited. If it was told to end, what it started is gone by then too.
    Task<RunResult> finish(std::function<void()> on_stop);

    // Destroying a run kills what its command left running. This returns once that has ended by itself.
    Task<> outlast_leftovers();

    // Whether every process that the command started is known to have ended with it.
    bool left_nothing() const { return left_nothing_; }
    // Whether its tree could not be killed, so that only the end of its sandbox will end it.
    bool is_out_of_hand() const { return is_out_of_hand_; }

private:
    // TERM to the process group, then after a second KILL to everything that the run started.
    void end_tree();
    void kill_tree();
    void record_exit(int status);

    std::unique_ptr<Allowance> allowance_;
    std::unique_ptr<Process> process_;
    Alarm alarm_;
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    std::set<int> signals_sent_;
    bool ending_ = false;
    bool left_nothing_ = false;
    bool is_out_of_hand_ = false;
    RunResult result_;
};

}  // namespace cordon
