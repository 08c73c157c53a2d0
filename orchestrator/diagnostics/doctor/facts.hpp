// What `cordon doctor` found by trying things, before any of it is interpreted.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace cordon::doctor {

struct Attempt {
    bool worked = true;
    int error = 0;     // errno, if a system call failed
    int signal = 0;    // if the process that tried was killed
    std::string text;  // what went wrong, or what a program printed
};

// What could explain a refusal. A sysctl that the kernel lacks is absent.
struct Surroundings {
    std::string release;
    bool is_root = false;
    bool can_map_root = true;  // by having CAP_SETFCAP
    bool in_container = false;
    bool in_user_namespace = false;
    bool has_seccomp_filter = false;
    bool has_proc = true;
    std::vector<std::string> proc_masks;  // mount points beneath /proc
    std::string security_modules;         // as lsm= lists them; empty if unknown
    std::string apparmor_label;
    std::optional<long> apparmor_restricts_userns, max_user_namespaces, unprivileged_userns_clone,
        ptrace_scope;
};

struct BwrapFacts {
    Attempt found;
    std::string path, version;
    std::vector<std::string> missing_flags;
    // Nothing where an earlier step failed.
    std::optional<Attempt> namespaces, fresh_proc;
};

struct HelperFacts {
    Attempt found;
    std::string path, digest, recorded_digest;
    std::optional<Attempt> starts;

    bool is_genuine() const { return found.worked && digest == recorded_digest; }
};

struct NeededCall {
    std::string name;
    Attempt attempt;
    bool has_way_round = false;  // the broker can do without
};

struct LinuxFacts {
    Surroundings surroundings;
    HelperFacts helper;
    BwrapFacts bwrap;
    // Each needs the one before it.
    Attempt make_user_namespace;
    std::optional<Attempt> use_user_namespace, mount_calls;
    std::map<std::string, Attempt> other_namespaces;  // by the name in their sysctl
    Attempt landlock;
    int landlock_abi = 0;
    Attempt seccomp, notification;
    std::vector<NeededCall> calls;
    std::vector<std::string> offered_controllers, delegated_controllers;
};

struct DaemonFacts {
    enum class State : uint8_t { absent, unusable, stranger, ready };
    State state = State::absent;
    std::string socket, text;
    std::vector<std::string> controllers;
};

struct BackendFacts {
    std::string name;
    std::optional<Attempt> run;  // nothing if the helper cannot be trusted with it
    std::vector<std::string> gaps;
};

struct UndoFacts {
    std::string folder, size;
    uint64_t steps = 0, workspaces = 0;
};

struct Facts {
    std::string program;  // this cordon
    std::optional<LinuxFacts> kernel;
    DaemonFacts daemon;
    std::vector<BackendFacts> backends;  // strongest first
    std::optional<UndoFacts> undo;       // nothing without a state folder
    std::string podman;                  // its path, if it is installed
};

}  // namespace cordon::doctor
