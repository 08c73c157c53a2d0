#include "orchestrator/cli/shell/shell.hpp"

#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/shell/claude_code.hpp"
#include "orchestrator/cli/shell/keeper.hpp"
#include "orchestrator/cli/shell/session.hpp"
#include "orchestrator/support/spawn.hpp"
#include "orchestrator/tokens/ceiling.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

constexpr std::string_view shell_usage =
    "usage: cordon-shell [BASH_OPTION...] -c STRING [NAME [ARG...]]\n"
    "       cordon-shell [STRING]\n"
    "\n"
    "Runs STRING, or else what it reads, in bash in a sandbox, under the project's saved rules.\n"
    "All calls from one process share that sandbox. If it cannot start, nothing runs, and the\n"
    "exit status is 125. See cordon-shell(1) for the line that each agent needs.\n";

// The agents' settings that can hold a key, under names that the policy does not take for a secret's.
bool is_agents_private_variable(std::string_view name) {
    return name.ends_with("_HEADERS") || name == "OPENCODE_CONFIG_CONTENT";
}

struct ShellCall {
    std::vector<std::string> argv;
    std::string script;    // empty if bash reads its commands
    bool is_bare = false;  // then `script` is the last of `argv`
};

// -l is dropped. The variables are those of the user's login already, and /etc/profile would reset PATH
// with the user's own profile out of sight.
ShellCall read_shell_call(std::span<const std::string> words, bool takes_bare_string) {
    ShellCall call{.argv = {shell_command("").front()}};
    bool has_script = false;
    for (; !words.empty() && words.front().starts_with('-'); words = words.subspan(1)) {
        std::string word = words.front();
        if (!word.starts_with("--")) {
            has_script = has_script || contains(word, 'c');
            if (std::erase(word, 'l') > 0 && word == "-") continue;
        }
        if (word != "--login") call.argv.push_back(word);
        if (word != "--") continue;
        words = words.subspan(1);
        break;
    }
    if (takes_bare_string && call.argv.size() == 1 && !words.empty()) {
        if (words.size() > 1) throw Failure("cordon-shell takes its command as one string; quote it");
        return {shell_command(words.front()), words.front(), true};
    }
    if (has_script && !words.empty()) call.script = words.front();
    call.argv.insert(call.argv.end(), words.begin(), words.end());
    return call;
}

// Sandboxes do not nest, and the command is confined as it is.
[[noreturn]] void become_bash(std::vector<std::string> argv) {
    ::execv(argv.front().c_str(), pointers_to(argv).data());
    throw Failure(os_error("cannot run ", quote(argv.front())));
}

int run_shell_call(const ShellCall& call, UserContext caller) {
    std::erase_if(caller.environment,
                  [](const auto& each) { return is_agents_private_variable(each.first); });
    RunOptions options{.argv = call.argv};
    std::vector<Violation> violations;
    if (holds_token(caller)) {
        options.policy.source = whole_token;
        return run_command(options, caller, violations);
    }

    const CallingAgent agent = find_calling_agent(caller);
    const bool is_claude = is_claude_codes_prefix(caller);
    const KeptShell kept = enter_session(agent, caller, [&] {
        return is_claude ? claude_codes_files(agent, caller) : std::vector<std::string>();
    });
    options.socket = kept.socket;
    options.sandbox = kept.sandbox;
    // No flag could pass one, and the agent's own keys would be listed after each failure.
    options.names_withheld = false;
    options.only_step = call.script;
    if (!is_claude || !call.is_bare) return run_command(options, caller, violations);

    const ClaudeCall from_claude(call.script, caller);
    from_claude.adapt(options);
    const int status = run_command(options, caller, violations);
    from_claude.report_folder();
    return status;
}

}  // namespace

std::optional<int> act_as_shell(const std::vector<std::string>& words, const UserContext& caller) {
    if (words.empty()) return std::nullopt;
    // Under any name, since the program may be a copy and not a link.
    if (words.size() == 4 && words[1] == keeper_flag) return keep_daemon(words[2], words[3], caller);
    const std::string path = "/" + words.front();
    std::string_view name = base_name(path);
    // As login starts a shell.
    if (name.starts_with('-')) name.remove_prefix(1);
    if (name != "cordon-shell" && name != "bash") return std::nullopt;
    const bool has_own_name = name != "bash";
    if (has_own_name && words.size() == 2) {
        if (words[1] == "--help") return write_all(STDOUT_FILENO, shell_usage) ? 0 : 1;
        if (words[1] == "--version")
            return write_all(STDOUT_FILENO, "cordon-shell " CORDON_VERSION "\n") ? 0 : 1;
    }
    const ShellCall call = read_shell_call(std::span(words).subspan(1), has_own_name);
    // Where an agent's commands may hold a token, a script's `bash` must still be only bash.
    if (is_inside_a_sandbox() && (!holds_token(caller) || !has_own_name)) become_bash(call.argv);
    return run_shell_call(call, caller);
}

}  // namespace cordon::cli
