// What the model and the client's program are told about a run. Pure.
#pragma once

#include "orchestrator/cli/mcp/kept_output.hpp"
#include "orchestrator/cli/mcp/protocol.hpp"
#include "orchestrator/diagnostics/result.hpp"

namespace cordon::cli::mcp {

// Denials, warnings, held changes and what can be undone. Empty for a run that simply ran.
std::string remarks_on(RunResult result);

// What is cut of the output goes on the shelf.
ToolAnswer report_run(const RunResult& result, KeptOutput out, KeptOutput err, OutputShelf& shelf);

}  // namespace cordon::cli::mcp
