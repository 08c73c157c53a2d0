// The command line, parsed.
#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/spec/flags.hpp"

namespace cordon::cli {

struct RunOptions {
    PolicyOptions policy;
    std::vector<std::string> argv;
    std::vector<int> keep_fds;
    std::string report;
    std::string sandbox;    // a kept one
    std::string socket;     // of the daemon that keeps it, if that is not the usual one
    std::string only_step;  // this and the next are as in the engine's Order
    bool names_withheld = true;
    bool passes_token = false;
    bool no_daemon = false;
    bool asks = false;  // about unknown hosts, on the terminal
    bool quiet = false;
    bool debug = false;
};

struct AgentOptions {
    RunOptions run;  // its command is the agent's name, and the user's arguments
    bool lists = false;
};

struct ShowOptions {
    PolicyOptions policy;
    bool for_helper = false;
};

struct CheckOptions {
    PolicyOptions policy;
};

struct CommandCheckOptions {
    PolicyOptions policy;
    std::vector<std::string> argv;
    bool as_json = false;
};

struct ExplainOptions {
    PolicyOptions policy;
    std::string action;  // read, write or connect
    std::string target;
};

struct LearnOptions {
    PolicyOptions policy;
    std::vector<std::string> argv;
};

struct OpenOptions {
    PolicyOptions policy;
    std::string name;
    std::optional<std::string> idle;
};

struct CloseOptions {
    std::string name;
};

struct UpdateOptions {
    std::string name;
    std::vector<std::string> allowed, denied;
};

struct PsOptions {
    bool as_json = false;
};

struct StatusOptions {};

struct McpOptions {
    PolicyOptions policy;
};

struct LogOptions {
    size_t count = SIZE_MAX;  // of the newest records
    bool as_json = false;
};

struct TokenOptions {
    enum class Action : uint8_t { create, list, revoke };

    Action action = Action::list;
    PolicyOptions policy;
    std::string life = "1h";
    std::string label;
    std::optional<uint64_t> per_minute, burst;
    std::string id;
    bool as_json = false;
};

struct ServiceOptions {
    bool install = false;  // or else uninstall
};

struct DoctorOptions {
    bool as_json = false;
    bool apparmor_profile = false;
};

struct SecretOptions {
    enum class Action : uint8_t { set, list, remove };

    Action action = Action::list;
    std::string name;
    std::string key_source;  // empty to leave the choice
};

struct ToolOptions {
    enum class Action : uint8_t { keygen, sign, install, list, revoke };

    Action action = Action::list;
    std::string subject;   // a manifest's file, or a tool's id
    std::string key_file;  // empty for the usual one
    bool agrees = false;
    bool allows_unsigned = false;
    bool as_json = false;
};

struct HeldOptions {
    enum class Action : uint8_t { review, approve, discard };

    Action action = Action::review;
    std::vector<std::string> paths;
    bool agrees = false;
    bool as_json = false;
};

struct AllowOptions {
    std::string kind, value;
    bool is_global = false;
    bool removes = false;
    bool lists = false;
    bool as_json = false;
};

struct WatchOptions {};

struct HomeOptions {
    bool clears = false;
    bool takes_all = false;
    bool as_json = false;
};

struct UndoOptions {
    enum class Action : uint8_t { history, diff, undo, redo, checkpoint };

    Action action = Action::history;
    std::string step;  // a number, or a checkpoint's name
    std::vector<std::string> paths;
    std::optional<size_t> count;
    bool lists_all = false;
    bool forgets = false;
    bool only_counts = false;
    bool is_dry_run = false;
    bool is_forced = false;
    bool as_json = false;
};

// Help or the version was asked for, and printed.
struct Done {};

using Options = std::variant<Done, RunOptions, TokenOptions, ShowOptions, CheckOptions, CommandCheckOptions,
                             ExplainOptions, LearnOptions, OpenOptions, CloseOptions, UpdateOptions,
                             PsOptions, StatusOptions, McpOptions, LogOptions, DoctorOptions, ServiceOptions,
                             SecretOptions, ToolOptions, HeldOptions, HomeOptions, UndoOptions, AllowOptions,
                             WatchOptions, AgentOptions>;

// Throws on a mistake.
Options parse_options(std::vector<std::string> words, const UserContext& caller);

std::vector<std::string> shell_command(const std::string& script);

// Returns the exit code.
int run_command(const RunOptions& options, const UserContext& caller, std::vector<Violation>& violations);

int execute(const RunOptions& options, const UserContext& caller);
int execute(const AgentOptions& options, const UserContext& caller);
int execute(const ShowOptions& options, const UserContext& caller);
int execute(const CheckOptions& options, const UserContext& caller);
int execute(const CommandCheckOptions& options, const UserContext& caller);
int execute(const ExplainOptions& options, const UserContext& caller);
int execute(const LearnOptions& options, const UserContext& caller);
int execute(const OpenOptions& options, const UserContext& caller);
int execute(const CloseOptions& options, const UserContext& caller);
int execute(const UpdateOptions& options, const UserContext& caller);
int execute(const PsOptions& options, const UserContext& caller);
int execute(const McpOptions& options, const UserContext& caller);
int execute(StatusOptions nothing, const UserContext& caller);
int execute(const TokenOptions& options, const UserContext& caller);
int execute(const LogOptions& options, const UserContext& caller);
int execute(const DoctorOptions& options, const UserContext& caller);
int execute(const ServiceOptions& options, const UserContext& caller);
int execute(const SecretOptions& options, const UserContext& caller);
int execute(const HeldOptions& options, const UserContext& caller);
int execute(const AllowOptions& options, const UserContext& caller);
int execute(const WatchOptions& options, const UserContext& caller);
int execute(const HomeOptions& options, const UserContext& caller);
int execute(const UndoOptions& options, const UserContext& caller);
int execute(const ToolOptions& options, const UserContext& caller);

}  // namespace cordon::cli
