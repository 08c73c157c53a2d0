// What the engine tells a sandbox's broker. All paths are canonical.
#pragma once

#include "proto/json/value.hpp"
#include "proto/rules/path_rules.hpp"

namespace cordon {

struct GlobRule {
    std::string base;  // taken as it stands
    std::string pattern;
    Access access = Access::write;
    std::string origin;
    bool yields = false;  // to an allowance of the very path that it matches
};

// A core.hooksPath that means another folder in each of a repository's worktrees.
struct RelativeHooks {
    std::string tree;
    std::string path;
};

// A file that the command reads with other content.
struct ShownInstead {
    std::string path;
    std::string content;
};

// A sandbox's loopback has this address too, since resolvers ask for IPv4 only on a host that has some.
// Those after it stand in for names.
inline constexpr std::array<uint8_t, 4> sandbox_address{198, 18, 0, 1};

struct BrokerPolicy {
    // Otherwise it only makes the renames and links across folders that Landlock ABI 1 forbids.
    bool guards = false;

    PathRules rules;
    std::vector<GlobRule> globs;
    std::vector<std::string> pinned_links;
    std::vector<std::string> private_folders;  // the writable ones
    // The command has no write rights of its own in these, so the broker makes each change.
    std::vector<std::string> brokered;

    std::vector<std::string> tops;    // of the trees in which names are protected
    std::vector<std::string> caches;  // where they are not, whatever is around
    std::vector<std::string> protected_names;
    std::vector<std::string> harmless_git_keys;
    std::vector<RelativeHooks> relative_hooks;
    bool allow_git_config = false;

    bool opens_for_reading = false;  // since a mount alone could lose a denial
    bool traces = false;
    // wasmer asks for both, whatever its module does.
    bool settles_for_reading = false;  // when a read-only file is opened for reading and writing

    std::vector<std::string> sockets;  // the host's that may be reached, or folders of them
    bool all_sockets = false;
    bool own_network = true;
    bool reaches_host_loopback = false;

    // Where a namespace cannot be had, the broker does its work. Without either of these two it opens for
    // reading.
    bool own_mounts = true;
    bool own_processes = true;
    bool confines_hosts_network = false;
    std::vector<PathRule> reach;         // what it needs for that, beyond the command's own rights
    std::vector<uint16_t> engine_ports;  // on the loopback; a connection to one is handed over
    std::vector<ShownInstead> shown_instead;
    std::string scratch;        // made with the folders in `scratch_folders`, and removed, by the supervisor
    std::string shared_memory;  // where names in /dev/shm lead, if anywhere
};

inline constexpr std::array<std::string_view, 2> scratch_folders{"tmp", "shm"};

Json to_json(const BrokerPolicy& policy);
Result<BrokerPolicy> parse_broker_policy(std::string_view text);

}  // namespace cordon
