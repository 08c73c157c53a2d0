// A policy resolved against the file system. Backends work from this alone.
// A sandbox holds it as a constant. What narrows or adds to one makes a new one.
#pragma once

#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/policy/spec/spec.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/links.hpp"

namespace cordon {

// Every sandbox has these, and a /proc of its own.
inline constexpr std::array<std::string_view, 6> standard_devices{"/dev/null",   "/dev/zero",    "/dev/full",
                                                                  "/dev/random", "/dev/urandom", "/dev/tty"};

inline constexpr std::string_view helper_inside = "/dev/.cordon/sandbox-helper";

// A readable file that the command sees with other content.
struct Substitute {
    std::string path;
    std::string content;
    bool hides_secret = false;  // rather than only comments
};

// A file of the user's settings, less its credentials, that a workspace starts with and may then change.
struct SettingsCopy {
    enum class Place : uint8_t { home, caches };
    Place place = Place::home;
    std::string path;  // relative to that place
    std::string content;
};

// The dot-entries of the home folder, where they are the workspace's own.
struct PrivateHome {
    bool applies = false;
    std::string workspace;  // whose it is
    std::string caches;     // the folder of that workspace's package caches, or empty
    std::vector<SettingsCopy> copies;
    std::string folder;  // on the host, once a sandbox is opened
};

// A hidden file that git tracks. Behind an empty mask it would look modified, and in a hidden folder deleted.
struct TrackedFile {
    enum class Look : uint8_t {
        unmasked,   // its size and times are those in the index, so git does not open it; the broker hides it
        as_staged,  // a blank, in whose place git reads `content`
        link,       // to `content`, in a hidden folder
        closed,     // a blank, so that git stops rather than commit its removal
    };
    std::string path;
    Look look = Look::closed;
    std::string content;  // from git's objects, which the command can read anyway
    bool is_executable = false;
    std::string index, name, object;  // where it is staged, as what
};

// What a policy says of the image that is its root. Only the backend can look these paths up.
struct ImageRules {
    std::string name;  // empty if there is none
    std::vector<std::string> system_folders;
    std::vector<Glob> hidden;              // without a pattern, the base itself
    std::set<std::string> host_variables;  // would describe the host, so they are not inherited
};

struct WasmRules {
    bool applies = false;  // each command is a module
    std::string runtime;   // canonical; empty if there is none
    bool is_wasmtime = false;
    std::set<std::string> folders;  // to open for the module

    bool is_wasmer() const { return !runtime.empty() && !is_wasmtime; }
};

struct Signing;

struct Policy {
    // That it was resolved for. Left to choose, it is what most machines get.
    BackendKind backend = BackendKind::automatic;
    std::string workspace;
    std::string home;  // canonical; empty if there is none
    // The workspace, or the work tree around it: what earlier runs are likely to have written, whatever
    // this policy allows. Empty if that would be the whole home folder.
    std::string project;

    // Over the host's files. A private folder is in here as a denial, since the host's is hidden.
    PathRules rules;
    std::set<std::string> missing;      // denied paths that do not exist
    std::set<std::string> hard_linked;  // denied files that have other names too
    std::set<std::string> fixed_links;  // on the way to a denied path, so not to be replaced
    std::vector<Link> links;            // on the way to an allowed path, so needed inside
    // Hidden, but shown as empty folders: a tool would take them for deleted, and clear away what needs them.
    std::vector<std::string> placeholders;
    std::string mount_table;  // the host's mountinfo
    std::string repository;   // the work tree around the workspace, if discovery opened it
    std::vector<PathRule> private_folders;
    std::vector<PathRule> devices;
    std::vector<Substitute> substitutes;
    std::vector<TrackedFile> tracked_files;
    PrivateHome private_home;
    std::vector<std::string> denied_globs;  // expanded once, into `rules`, unless the broker's alone

    BrokerPolicy broker;
    std::string broker_lock;  // empty if it cannot be shared with other sandboxes
    std::string why_no_broker;

    size_t protected_depth = 0;
    bool has_writable_repository = false;
    bool caller_is_root = false;

    SyscallPolicy syscalls;
    NetworkPolicy network;
    IgnoredViolations ignored_violations;
    Environment environment;
    Environment discovered_variables;  // part of `environment`
    // Likewise, once a sandbox is opened: its placeholders, and where its certificate authority is.
    Environment stand_ins;
    std::optional<std::chrono::milliseconds> timeout;
    Limits limits;
    UndoRules undo;
    CommandRules commands;
    int landlock_abi_cap = highest_landlock_abi;
    bool accepts_gaps = true;
    ImageRules image;
    WasmRules wasm;
    std::string tool;
    std::shared_ptr<const Signing> signing;  // null unless it was asked for

    std::vector<std::string> notices;  // allowances that grant nothing, and why

    // Of its user namespace at least, and so the owner of the supervisor's files in /proc.
    bool is_root_inside() const { return caller_is_root || backend == BackendKind::podman; }
    // Whether this run's command or an earlier one could have put something at `path`.
    bool could_be_planted(std::string_view path) const;
    // Whether this run's command could change what `location` names.
    bool is_at_commands_mercy(const Location& location) const;
};

// As Policy::project. Both are canonical.
std::string find_project(const std::string& workspace, const std::string& home);

Policy resolve(const PolicySpec& spec, const UserContext& caller);

}  // namespace cordon
