// What cordon tells the user about a run, on stderr.
#pragma once

#include "orchestrator/engine/result.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon::cli {

// For --debug.
void show_plan(const Policy& policy, const std::vector<std::string>& steps);

// Says nothing about a command that simply ran.
void summarise(const RunResult& result, const std::string& program, const Policy& policy, bool quiet);

}  // namespace cordon::cli
