#include "orchestrator/cli/shell/claude_code.hpp"

#include <fcntl.h>

#include <climits>

#include "orchestrator/policy/commands/shell/plain_words.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

// A command of the model's comes as: source SNAPSHOT 2>/dev/null || true && … && eval 'COMMAND' < /dev/null
// && pwd -P >| FILE
constexpr std::string_view after_snapshot = " 2>/dev/null || true && ";
constexpr std::string_view before_models_command = " && eval ";
constexpr std::string_view no_input = " < /dev/null";
constexpr std::string_view before_folder_file = " && pwd -P >| ";

// Empty unless the text is one word.
std::string only_word_of(std::string_view text) {
    const std::optional<std::vector<std::string>> words = shell::plain_words(concat(": ", text));
    return words && words->size() == 2 ? words->back() : "";
}

// As a word for the shell. It lies in the private home.
std::string folder_for_hooks_variables(const UserContext& caller) {
    return "~/.cordon-shell/" +
           shell_word("session-" + caller.variable("CLAUDE_CODE_SESSION_ID").value_or(""));
}

}  // namespace

bool is_claude_codes_prefix(const UserContext& caller) {
    return caller.variable("CLAUDECODE") && caller.variable("CLAUDE_CODE_SHELL_PREFIX");
}

std::vector<std::string> claude_codes_files(const CallingAgent& agent, const UserContext& caller) {
    const std::string own =
        join_path(agent.workspace, caller.variable("CLAUDE_CONFIG_DIR").value_or(caller.home + "/.claude"));
    for (const char* name : {"shell-snapshots", "rm-guard"})
        std::ignore = make_folders(join_path(locate(own).path, name));
    std::vector<std::string> paths;
    for (const char* name : {"shell-snapshots", "rm-guard", "hooks", "skills", "plugins/cache",
                             "statusline.sh", "statusline-command.sh"}) {
        paths.push_back(join_path(own, name));
    }
    // A snapshot makes rg, grep and find start Claude Code's own program.
    paths.push_back(agent.process.program);
    std::erase_if(paths, [](const std::string& path) {
        return path.empty() || locate(path).kind == FileKind::missing;
    });
    return paths;
}

ClaudeCall::ClaudeCall(std::string script, const UserContext& caller)
    : script_(std::move(script)), start_(caller.workspace) {
    const std::string variables = folder_for_hooks_variables(caller);
    if (const size_t end = script_.rfind(before_folder_file); end != std::string::npos) {
        const std::string file =
            only_word_of(std::string_view(script_).substr(end + before_folder_file.size()));
        if (file.starts_with('/') && base_name(file).starts_with("claude-") && file.ends_with("-cwd")) {
            folder_file_ = file;
            take_models_command(end, variables);
            return;
        }
    }
    if (const std::optional<std::string> file = caller.variable("CLAUDE_ENV_FILE")) {
        script_ =
            concat("export CLAUDE_ENV_FILE=", variables, "/", shell_word(std::string(base_name("/" + *file))),
                   "; mkdir -p ", variables, " && : >| \"$CLAUDE_ENV_FILE\"\n", script_);
    }
}

void ClaudeCall::take_models_command(size_t end, const std::string& variables) {
    script_.resize(end);
    const size_t start = script_.find(before_models_command);
    std::string_view quoted = script_;
    if (start != std::string::npos) quoted.remove_prefix(start + before_models_command.size());
    if (quoted.ends_with(no_input)) quoted.remove_suffix(no_input.size());
    command_ = only_word_of(quoted);
    if (command_.empty()) command_ = quoted;

    // After the snapshot, which sets PATH, and in the order in which the hooks run.
    const size_t snapshot_end =
        script_.starts_with("source ") ? script_.find(after_snapshot) : std::string::npos;
    script_.insert(
        snapshot_end < start ? snapshot_end + after_snapshot.size() : 0,
        concat("{ for __cordon in ", variables,
               "/{setup,sessionstart,cwdchanged,filechanged}*; do [[ ! -f $__cordon ]] || . \"$__cordon\"; "
               "done; unset __cordon; } && "));

    // Clear of the numbers that scripts use.
    constexpr int lowest_number = 200;
    folder_pipe_ = or_throw(make_pipe());
    folder_pipe_.writer = Fd(::fcntl(folder_pipe_.writer.get(), F_DUPFD_CLOEXEC, lowest_number));
    if (!folder_pipe_.writer || ::fcntl(folder_pipe_.reader.get(), F_SETFL, O_NONBLOCK) != 0)
        throw Failure(os_error("cannot make a pipe"));
    const int number = folder_pipe_.writer.get();
    script_ = concat("{ ", script_, "\n} ", number, ">&- && pwd -P >&", number);
}

void ClaudeCall::adapt(RunOptions& options) const {
    options.argv = shell_command(script_);
    // An MCP server lives for hours, so its pauses end steps as usual.
    options.only_step = command_;
    if (folder_pipe_.writer) options.keep_fds.push_back(folder_pipe_.writer.get());
}

void ClaudeCall::report_folder() const {
    if (!folder_pipe_.reader) return;
    std::string folder(PATH_MAX, '\0');
    const ssize_t size = ::read(folder_pipe_.reader.get(), folder.data(), folder.size());
    if (size < 2) return;
    folder.resize(static_cast<size_t>(size) - 1);
    // The command may have written anything. Claude Code then stays where it was, as for a folder in the
    // sandbox's own /tmp.
    if (!folder.starts_with('/') || contains(folder, '\0') || is_kernel_path(folder)) return;
    if (const Location at = locate(folder); at.kind != FileKind::folder || at.path != folder) return;
    // Protected names are not held there, and Claude Code would look for its hooks and skills among them.
    for (const std::string_view name : split(folder, '/')) {
        if (contains(dependency_folders(), name) && !contains(split(start_, '/'), name))
            return log::notice(concat("the next command will not start in ", name, "; use cd again"));
    }
    const Fd file(::open(folder_file_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    const Status written =
        file ? write_all(file.get(), folder + "\n") : os_error("cannot make ", quote(folder_file_));
    if (!written)
        log::notice(concat("the next command will not start in this folder: ", written.failure().message));
}

}  // namespace cordon::cli
