// What the user is told about a run, a line at a time.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/commands/commands.hpp"

namespace cordon {

// For --debug.
std::vector<std::string> describe_plan(const Policy& policy, const std::vector<std::string>& steps);

std::string describe_exec_failure(const std::string& program, int exec_errno);

Json to_json(const CommandVerdict& verdict);

// Says nothing about a command that simply ran.
std::vector<std::string> summarise(const RunResult& result, bool quiet);

// As a line of the summary.
std::string describe(const Violation& violation);

}  // namespace cordon
