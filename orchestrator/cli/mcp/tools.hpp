// The tools that the model has. None of them approves, grants or undoes anything.
#pragma once

#include "orchestrator/cli/mcp/protocol.hpp"
#include "orchestrator/cli/mcp/session.hpp"

namespace cordon::cli::mcp {

// One use of a tool, while it lasts.
struct ToolCall {
    Session* session;
    rpc::Params* params;
    // A tool sets these for as long as it has something to end, or to tell.
    std::function<void(Haste)> stop;
    std::function<std::string()> describe_progress;
    bool is_withdrawn = false;

    Field arguments() const { return (*params)["arguments"]; }
    // For once the arguments are read. Throws if one was wrong, or the call has been withdrawn meanwhile.
    Task<std::shared_ptr<Sandbox>> enter() const;
};

// What it throws is told to the model.
using Tool = Task<ToolAnswer> (*)(ToolCall* call);

// Throws if there is none.
Tool find_tool(std::string_view name);
Json list_tools();

Task<ToolAnswer> run_in_sandbox(ToolCall* call);
Task<ToolAnswer> read_output(ToolCall* call);
Task<ToolAnswer> read_sandbox_file(ToolCall* call);
Task<ToolAnswer> write_sandbox_file(ToolCall* call);
Task<ToolAnswer> edit_sandbox_file(ToolCall* call);
Task<ToolAnswer> list_sandbox_files(ToolCall* call);
Task<ToolAnswer> show_changes(ToolCall* call);

}  // namespace cordon::cli::mcp
