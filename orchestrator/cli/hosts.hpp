// What the user hears of unknown hosts while a command runs.
#pragma once

#include "orchestrator/cli/terminal.hpp"
#include "orchestrator/engine/watcher.hpp"

namespace cordon::cli {

// No answer is a no.
Task<std::optional<Answer>> ask_about_host(asio::io_context* loop, Terminal* terminal, HostQuestion question);

// Shows a denied connection if the command is still running a moment later, as it may be waiting or retrying.
class EarlyDenials {
public:
    // `terminal` may be null.
    EarlyDenials(asio::io_context& loop, Terminal* terminal) : terminal_(terminal), later_(loop) {}

    void add(std::string line);
    // Shows no more, and takes out of `summary` what it has shown.
    void finish(std::vector<std::string>& summary);

private:
    void show();

    Terminal* terminal_;
    Alarm later_;
    std::vector<std::string> waiting_, shown_;
};

}  // namespace cordon::cli
