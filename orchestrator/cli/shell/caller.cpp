#include "orchestrator/cli/shell/caller.hpp"

#include <unistd.h>

#include <array>

#include "orchestrator/policy/commands/shell/plain_words.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

using platform::ProcessFacts;

bool runs_a_shell(const ProcessFacts& process) {
    return process.program.starts_with('/') &&
           contains(std::array{"sh", "dash", "bash", "zsh", "ksh", "fish", "busybox"},
                    base_name(process.program));
}

// A shell that was started for this one call, or a subshell.
bool is_go_between(const ProcessFacts& process, const ProcessFacts& parent) {
    const std::vector<std::string>& words = process.words;
    if (!runs_a_shell(process) || words.empty()) return false;
    if (words == parent.words) return true;
    if (words.size() < 3 || !contains(words, "-c")) return false;
    const std::optional<std::vector<std::string>> command = shell::plain_words(words.back());
    return !command || !contains(std::array{".", "source", "eval"}, command->front());
}

// These let their model choose the folder that a call starts in.
bool is_known_agent(pid_t pid, const UserContext& caller) {
    return caller.variable("CLAUDE_PID") == concat(pid) || caller.variable("OPENCODE_PID") == concat(pid) ||
           caller.variable("GEMINI_CLI_IN_SHELL");
}

// Only a shell with job control hands the terminal to another group.
bool was_typed_into(const ProcessFacts& process) {
    const auto is_ours = [](int fd) { return ::tcgetpgrp(fd) == ::getpgrp(); };
    return runs_a_shell(process) && ::getpgid(process.pid) != ::getpgrp() &&
           ::getsid(process.pid) == ::getsid(0) && (is_ours(STDIN_FILENO) || is_ours(STDERR_FILENO));
}

}  // namespace

CallingAgent find_calling_agent(const UserContext& caller) {
    // One that cannot be seen, as after `docker exec`, shares its sandbox with no other call.
    std::optional<ProcessFacts> process = platform::examine_process(::getppid());
    if (!process) process = platform::examine_process(::getpid());
    if (!process) throw Failure("cannot tell which process has called; is /proc mounted?");
    while (runs_a_shell(*process)) {
        std::optional<ProcessFacts> parent = platform::examine_process(process->parent);
        if (!parent || !is_go_between(*process, *parent)) break;
        process = std::move(parent);
    }
    if (!is_known_agent(process->pid, caller)) return {*process, caller.workspace, was_typed_into(*process)};
    if (!process->folder.starts_with('/'))
        throw Failure("cannot tell in which folder the agent, process ", process->pid, ", works");
    return {*process, process->folder};
}

}  // namespace cordon::cli
