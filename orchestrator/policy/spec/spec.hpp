// A policy as it was written: presets, files and flags merged, and nothing looked up yet.
#pragma once

#include <chrono>
#include <set>

#include "orchestrator/policy/network/network.hpp"
#include "orchestrator/policy/spec/deadline.hpp"
#include "orchestrator/policy/spec/user_context.hpp"
#include "proto/wire/helper_policy.hpp"

namespace cordon {

struct WrittenRule {
    std::string path;  // may be relative, and hold ~, $VAR or a glob
    Access access = Access::read;
    Origin origin;
    bool literal = false;
    bool glob_allowed = false;  // an allowance that may be a glob, as srt's may
    bool yields = false;        // srt's denyRead, which loses to an allowRead of the same path
    std::string folder;         // what the path is relative to, if not the workspace
    bool may_name_device = true;
    bool is_searched_nearby = false;  // a hiding glob, whose matches get mounts only in the workspace
};

// Grants that depend on what is installed and where the workspace lies.
enum class Discovery : uint8_t { toolchains, git, caches, home, machine };
inline constexpr std::array<Named<Discovery>, 5> discovery_names{{
    {"toolchains", Discovery::toolchains},
    {"git", Discovery::git},
    {"caches", Discovery::caches},
    {"home", Discovery::home},
    {"machine", Discovery::machine},
}};

enum class BackendKind : uint8_t { automatic, bwrap, landlock, seatbelt, podman };
inline constexpr std::array<Named<BackendKind>, 5> backend_names{{
    {"auto", BackendKind::automatic},
    {"bwrap", BackendKind::bwrap},
    {"landlock", BackendKind::landlock},
    {"seatbelt", BackendKind::seatbelt},
    {"podman", BackendKind::podman},
}};

enum class GuardKind : uint8_t { broker, mounts };
inline constexpr std::array<Named<GuardKind>, 2> guard_names{
    {{"broker", GuardKind::broker}, {"mounts", GuardKind::mounts}}};

// What becomes of a change to a protected name.
enum class OnProtected : uint8_t { refuse, hold };
inline constexpr std::array<Named<OnProtected>, 2> on_protected_names{
    {{"hold", OnProtected::hold}, {"refuse", OnProtected::refuse}}};

struct EnvironmentRules {
    std::vector<std::string> inherit;
    std::vector<std::string> withhold;
    bool withhold_secret_values = false;
    Environment set;
};

struct Limits {
    // For a sandbox as a whole.
    std::optional<uint64_t> memory_bytes;
    std::optional<uint64_t> processes;
    std::optional<uint64_t> cpu_percent;         // of one core
    uint64_t output_bytes = uint64_t{1} << 20U;  // of each captured stream
    // For each process, so these need no cgroup.
    std::optional<uint64_t> process_memory_bytes;
    std::optional<uint64_t> process_cpu_seconds;
    std::optional<uint64_t> temporary_bytes;  // of each private folder

    bool restrict_resources() const { return memory_bytes || processes || cpu_percent || restrict_each(); }
    bool restrict_each() const { return process_memory_bytes || process_cpu_seconds; }
};

inline constexpr uint64_t most_output_bytes = uint64_t{64} << 20U;

struct UndoRules {
    bool is_on = true;
    bool is_required = false;                 // a change that cannot be saved is refused
    uint64_t max_bytes = uint64_t{5} << 30U;  // for one workspace
    uint64_t max_age_days = 7;
    uint64_t pause_seconds = 20;  // without a change, after which a step ends

    bool operator==(const UndoRules&) const = default;
};

struct CommandPattern {
    std::string text;
    std::string origin;
    bool is_whole_line = false;  // with * for any text, rather than the words that a command starts with
};

struct CommandRules {
    std::vector<CommandPattern> blocked;
    std::vector<CommandPattern> excluded;
    // Set if `allowUnsandboxed` is true: the file that says so, or empty if it was no file.
    std::optional<std::string> unsandboxed_allowed_by;
    bool auto_allow = false;
};

inline constexpr std::chrono::milliseconds longest_timeout = std::chrono::hours(24 * 365);

// Text in the command line, or *, and text in the target.
using IgnoredViolations = std::vector<std::pair<std::string, std::string>>;

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): grouped by meaning, and there are few of them.
struct PolicySpec {
    std::vector<WrittenRule> allow;
    std::vector<WrittenRule> deny;
    std::vector<WrittenRule> devices;
    std::vector<WrittenRule> sockets;
    std::optional<GuardKind> guard;  // without it, the broker where it can be had
    bool trace = false;
    bool takes_saved_rules = false;  // as no policy was named
    bool allows_signing = false;
    bool is_only_checked = false;  // nothing will run, so the folder that cordon starts in may be any
    std::set<std::string> private_folders;
    std::set<Discovery> discover;
    bool opens_main_repository = false;        // of a worktree, and nothing else of git's
    std::optional<PathRules> discover_within;  // a token's
    std::string cache_workspace;               // whose caches and home it gets, if not its own
    OnProtected on_protected = OnProtected::refuse;
    bool allow_git_config = false;
    size_t protected_depth = 3;
    std::vector<std::string> git_safe_directories;

    std::optional<SyscallPolicy> syscalls;
    NetworkPolicy network;
    IgnoredViolations ignored_violations;
    EnvironmentRules environment;
    std::optional<std::chrono::milliseconds> timeout;
    StartDeadline deadline;  // set by the engine
    Limits limits;
    UndoRules undo;
    CommandRules commands;

    std::set<std::string> required_namespaces;
    BackendKind backend = BackendKind::automatic;
    std::string bwrap_path;
    std::string image;
    bool accepts_gaps = true;
    bool runs_wasm = false;   // each command is a WASI module
    std::string wasm_module;  // that of a one-off run, which its runtime may read
    bool best_effort = false;
    int landlock_abi_cap = highest_landlock_abi;

    std::string tool;  // whose grants this is, if any
    // Where the filter before the user's ssh-agent listens, once a sandbox is being opened.
    std::string signing_socket;

    std::vector<std::string> files;         // that this was read from; a command must not change them
    std::vector<std::string> secret_files;  // to be hidden too, such as those that hold a login
    std::vector<std::string> notices;       // settings that will not do what the user may expect
};

}  // namespace cordon
