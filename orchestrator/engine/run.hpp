// One command in a sandbox, from its start to its result.
#pragma once

#include <set>

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/engine/run_limits.hpp"

namespace cordon {

enum class Haste : uint8_t { with_grace, at_once };

bool asks_for_an_end(int signal);

class Run {
public:
    // `run_limits` is null for an excluded command.
    Run(asio::io_context& loop, std::unique_ptr<Process> process,
        std::optional<std::chrono::milliseconds> timeout, std::unique_ptr<RunLimits> run_limits);

    Fd take_terminal() { return process_->take_terminal(); }
    void signal(int number, SignalTarget target);
    void cancel(Haste haste);

    // Returns when the command has exited. If it was told to end, what it started is gone by then too.
    Task<RunResult> finish(std::function<void()> on_stop);

    // Destroying a run kills what its command left running. This returns once that has ended by itself.
    Task<> outlast_leftovers();
    // Makes that come soon: they get a short while if `is_patient`, then TERM, then KILL.
    void wind_down(bool is_patient);
    // For whoever is not the one that outlasts them.
    Task<> await_end_of_leftovers();
    // What to tell the user, if they did not end by themselves.
    std::optional<std::string> cut_off() const { return cut_off_; }

    // Whether every process that the command started is known to have ended with it.
    bool left_nothing() const { return left_nothing_; }
    // Whether its tree could not be killed, so that only the end of its sandbox will end it.
    bool is_out_of_hand() const { return is_out_of_hand_; }

private:
    // TERM to everything that the run started, and after a second KILL.
    void end_tree();
    void kill_tree();
    void end_leftovers(std::string_view names = {});
    void record_exit(int status);

    std::unique_ptr<RunLimits> run_limits_;
    std::unique_ptr<Process> process_;
    Alarm alarm_;
    std::chrono::steady_clock::time_point started_ = std::chrono::steady_clock::now();
    std::optional<std::chrono::milliseconds> timeout_;
    std::set<int> signals_sent_;
    bool ending_ = false;
    bool left_nothing_ = false;
    bool is_gone_ = false;
    bool has_leftovers_ = false;  // that are being outlasted
    Change leftovers_ended_;
    std::optional<std::string> cut_off_;
    bool is_out_of_hand_ = false;
    RunResult result_;
};

}  // namespace cordon
