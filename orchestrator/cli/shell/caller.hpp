// Which process a call of cordon-shell is from, and in which folder that works.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/support/process.hpp"

namespace cordon::cli {

struct CallingAgent {
    platform::ProcessFacts process;
    std::string workspace;   // if this is its first call
    bool is_person = false;  // at a shell's prompt, and so free to go on to another project
};

CallingAgent find_calling_agent(const UserContext& caller);

}  // namespace cordon::cli
