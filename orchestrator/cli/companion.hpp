// What accompanies a command that cordon itself has chosen, such as an agent.
#pragma once

#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/terminal.hpp"
#include "orchestrator/engine/sandbox.hpp"

namespace cordon::cli {

class Companion : public Interface {
public:
    // Adds to the policy, and returns the command.
    virtual std::vector<std::string> prepare(PolicySpec& spec) = 0;
    // The sandbox is open, and nothing runs in it yet. `terminal` may be null.
    virtual void begin(asio::io_context& loop, Terminal* terminal, const Sandbox& sandbox) = 0;
    // However far the run got, and while the loop still exists. It does not throw.
    virtual void end() = 0;
    virtual std::vector<std::string> summarise(const RunResult& result) = 0;
};

// `options` must say `no_daemon`. Returns the exit code.
int run_with_companion(const RunOptions& options, const UserContext& caller, Companion& companion);

}  // namespace cordon::cli
