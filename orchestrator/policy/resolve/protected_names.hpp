// Files in the writable trees that tools outside the sandbox execute or obey, and cordon's own.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct Protections {
    std::vector<std::string> read_only;  // may hold links, whose targets are protected too
    // Of those, the ones that are never held: cordon's own, the home folder's, and git's pointers.
    std::set<std::string> firm;
    std::set<std::string> settings;  // that git reads, and that can name more
    std::vector<std::string> hidden;
    std::vector<std::string> links;  // only the link itself is protected
    std::vector<RelativeHooks> relative_hooks;
    bool has_writable_repository = false;
};

// Looks at what exists now, `spec.protected_depth` levels into each tree that `rules` make writable.
// With the broker, which judges names as they are used, only what links and settings lead to is looked for,
// and paths that do not exist count too.
Protections find_protections(const PolicySpec& spec, const UserContext& caller, const PathRules& rules,
                             bool has_broker);

// What $CORDON_PASSPHRASE_FILE names, if it is set.
std::optional<std::string> passphrase_file(const UserContext& caller);

const std::vector<ProtectedName>& protected_names();
const std::vector<std::string>& dependency_folders();
// git, unless the path ends in a protected name.
std::string tool_that_obeys(std::string_view path);
bool ends_in_protected_name(std::string_view path);
// In the home folder, and cordon's own.
std::vector<std::string> protected_places(const UserContext& caller);

}  // namespace cordon
