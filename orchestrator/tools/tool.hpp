// A tool, and what it asks for or was granted. Nothing here looks at the machine.
#pragma once

#include "proto/json/field.hpp"

namespace cordon {

enum class Capability : uint8_t {
    fs_read,
    fs_write,
    http,
    https,
    spawn,
    env_read,
    secret_read,
    secret_write
};
inline constexpr std::array<Named<Capability>, 8> capability_names{{
    {"fs:read", Capability::fs_read},
    {"fs:write", Capability::fs_write},
    {"net:http", Capability::http},
    {"net:https", Capability::https},
    {"process:spawn", Capability::spawn},
    {"env:read", Capability::env_read},
    {"secret:read", Capability::secret_read},
    {"secret:write", Capability::secret_write},
}};

// "paths", "hosts", "executables" or "names".
std::string_view constraint_of(Capability capability);

struct Grant {
    Capability capability = Capability::fs_read;
    // That constraint's values; empty for every program or variable. A path is canonical, or else is "." or
    // starts with "./". A host has its port. A program without a slash is one of the system's.
    std::vector<std::string> subjects;
    std::vector<std::string> hosts;  // where a secret may be sent
    std::vector<std::string> links;  // other ways to those paths, for as long as they lead there
    std::string reason;
    std::string granted_at;
    std::string granted_by;
};

struct Tool {
    std::string id;
    std::string version;
    std::string public_key;  // in hex; empty if it was not signed
    bool is_builtin = false;
    std::string revoked_at;  // empty unless it was, and then it has no grants
    std::vector<Grant> grants;

    bool has(Capability capability) const;
    // Of all its grants of one capability.
    std::vector<std::string> subjects_of(Capability capability) const;
    // Whether it may start only the programs that it lists.
    bool lists_programs() const;
};

Json constraints_of(const Grant& grant);

// The same for the same rights.
std::string digest_of_grants(const Tool& tool);

// Whether `held` already allows all that `wanted` asks for. `guarded` are places that a grant of a folder
// above them does not open.
bool covers(const Tool& held, const Grant& wanted, std::span<const std::string> guarded);

// In words for the user, safe for a terminal, with one subject to a line.
std::string describe(const Grant& grant);

}  // namespace cordon
