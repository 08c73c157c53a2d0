// What the engine tells a sandbox's broker. All paths are canonical.
#pragma once

#include "proto/json/value.hpp"
#include "proto/rules/path_rules.hpp"
#include "proto/wire/broker_mode.hpp"

namespace cordon {

struct GlobRule {
    std::string base;  // taken as it stands
    std::string pattern;
    Access access = Access::write;
    Origin origin;
    bool yields = false;  // to an allowance of the very path that it matches
};

// A core.hooksPath that means another folder in each of a repository's worktrees.
struct RelativeHooks {
    std::string tree;
    std::string path;
    bool is_global = false;  // and so in every other repository too
};

struct ProtectedName {
    std::string pattern;  // in lower case: a glob for one name, or a folder's name, a slash and such a glob
    std::string tool;     // that obeys it
    bool stays = false;   // on the host, when the command removes it at the top of a tree
};

// A part of the file that all of a user's brokers lock.
struct LockRange {
    uint64_t start = 0;
    uint64_t length = 0;

    auto operator<=>(const LockRange&) const = default;
};

// What the brokers' lock file holds.
struct LockContent {
    uint64_t generation;  // that of the settings is its upper half
    uint64_t waits;       // changed by whoever has had to wait for the lock
};

// A file that the command reads with other content.
struct ShownInstead {
    std::string path;
    std::string content;
    // With these it is for git alone, and only while that index has that object under that name.
    std::string index, name, object;
};

// What is granted, and mounted in a dot-entry of the private home.
struct MountedGrant {
    std::string path;
    uint64_t inode = 0;  // of a folder; 0 for a file, which the user may replace
};

// A sandbox's loopback has this address too, since resolvers ask for IPv4 only on a host that has some.
// Those after it stand in for names.
inline constexpr std::array<uint8_t, 4> sandbox_address{198, 18, 0, 1};

// An empty file that can be read in a brokered sandbox, and nowhere else.
inline constexpr std::string_view inside_marker = "/dev/.cordon/only-inside";
// ASan stops a program unless the name of its first library holds its own.
inline constexpr std::string_view preloaded_library = "/dev/.cordon/restart-calls-before-libasan.so";

struct BrokerPolicy {
    BrokerMode mode;

    PathRules rules;
    std::vector<GlobRule> globs;
    std::vector<std::string> pinned_links;
    std::vector<std::string> private_folders;  // the writable ones
    // The command has no write rights of its own in these, so the broker makes each change.
    std::vector<std::string> brokered;

    std::vector<std::string> tops;    // of the trees in which names are protected
    std::vector<std::string> caches;  // where they are not, whatever is around
    std::vector<ProtectedName> protected_names;
    // Protected like those, and known by their whole paths. Where they are held, `rules` does not deny them.
    std::vector<ProtectedName> found_paths;
    std::vector<std::string> dependency_folders;  // names beneath which nothing is held for its name
    std::vector<RelativeHooks> relative_hooks;
    std::vector<std::string> abandoned_worktrees;  // entries whose folder is gone on the host too
    std::string home;                              // for ~ in git's settings
    std::string private_home;                      // the folder whose dot-entries are the workspace's own
    std::vector<std::string> not_private;          // in those: what is granted from the host, or denied
    std::vector<MountedGrant> mounted_in_home;
    std::vector<LockRange> lock_ranges;  // sorted

    std::vector<std::string> sockets;  // the host's that may be reached, or folders of them

    // For where a namespace cannot be had.
    std::vector<PathRule> reach;  // what the broker needs to do its work, beyond the command's own rights
    std::vector<uint16_t> engine_ports;  // on the loopback; a connection to one is handed over
    std::vector<ShownInstead> shown_instead;
    std::string scratch;        // made with the folders in `scratch_folders`, and removed, by the supervisor
    std::string shared_memory;  // where names in /dev/shm lead, if anywhere
};

// Under this name the engine writes what is to become a protected file, so no command may use it.
inline constexpr std::string_view draft_name = ".cordon-draft";

inline constexpr std::array<std::string_view, 3> scratch_folders{"tmp", "shm", "run"};

Json to_json(const BrokerPolicy& policy);
Result<BrokerPolicy> parse_broker_policy(std::string_view text);

}  // namespace cordon
