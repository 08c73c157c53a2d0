// What the user reads on coming back to an agent that has ended.
#pragma once

#include "orchestrator/diagnostics/result.hpp"

namespace cordon::agents {

std::vector<std::string> summarise_session(const std::string& agent, RunResult result, bool quiet);

}  // namespace cordon::agents
