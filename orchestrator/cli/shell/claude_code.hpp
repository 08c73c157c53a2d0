// What Claude Code expects of its CLAUDE_CODE_SHELL_PREFIX.
//
// It reads two files outside that its calls write. No command may write either, as a link there would make
// it read any file, and a session without the prefix would run what they hold. So nothing of Claude Code's is
// writable: the folder comes out through a pipe, and the variables that hooks set stay inside.
#pragma once

#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/shell/caller.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {

bool is_claude_codes_prefix(const UserContext& caller);

// Those that its calls read or run. It makes the folders that Claude Code fills only later.
std::vector<std::string> claude_codes_files(const CallingAgent& agent, const UserContext& caller);

// A command of the model's, a hook or an MCP server.
class ClaudeCall {
public:
    ClaudeCall(std::string script, const UserContext& caller);

    void adapt(RunOptions& options) const;
    // Once the command has run, tells Claude Code in which folder it ended.
    void report_folder() const;

private:
    void take_models_command(size_t end, const std::string& variables);

    std::string script_;
    std::string start_;
    std::string command_;  // the model's, without what Claude Code puts around it
    std::string folder_file_;
    Pipe folder_pipe_;
};

}  // namespace cordon::cli
