// The sandbox that all calls of one agent share. shells.json in the state folder leads to it.
#pragma once

#include <functional>

#include "orchestrator/cli/shell/caller.hpp"

namespace cordon::cli {

struct KeptShell {
    std::string socket;
    std::string sandbox;
};

// Starts what is not yet there. `readable` gives what the agent's calls need beside the project's rules.
KeptShell enter_session(const CallingAgent& agent, const UserContext& caller,
                        const std::function<std::vector<std::string>()>& readable);

}  // namespace cordon::cli
