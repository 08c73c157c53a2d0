#include "orchestrator/backends/programs.hpp"

#include <unistd.h>

#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::string helper_beside_cordon(const UserContext& caller) {
    return join_path(caller.program_folder, "sandbox-helper");
}

template <typename IfAbsent = Failure>
std::string first_trusted(const std::vector<std::string>& candidates, const Policy& policy,
                          std::string_view if_absent) {
    for (const std::string& candidate : candidates) {
        if (::access(candidate.c_str(), X_OK) != 0) continue;
        const Location location = locate(candidate);
        if (location.kind != FileKind::file) continue;
        if (policy.is_at_commands_mercy(location)) {
            throw Failure("refusing to use ", quote(candidate), ": the command could overwrite it; ",
                          "install it outside the writable folders, or add --deny-write for it");
        }
        return location.path;
    }
    throw IfAbsent(if_absent);
}

// PATH often leads into the project, where an earlier run could have put a program. Those folders go last.
void add_search_path(std::vector<std::string>& candidates, const UserContext& caller, const Policy& policy,
                     std::string_view name) {
    std::vector<std::string> suspect;
    for (const std::string& folder : caller.trusted().search_path()) {
        const std::string path = join_path(folder, name);
        const bool in_project =
            is_within(folder, policy.project) || contains(split(folder, '/'), "node_modules") ||
            (::access(path.c_str(), X_OK) == 0 && is_within(locate(path).path, policy.project));
        (in_project ? suspect : candidates).push_back(path);
    }
    candidates.insert(candidates.end(), suspect.begin(), suspect.end());
}

}  // namespace

std::string find_helper(const UserContext& caller, const Policy& policy) {
    if (const auto chosen = caller.trusted().variable("CORDON_HELPER_PATH")) {
        const std::string path = join_path(caller.workspace, *chosen);
        return first_trusted({path, join_path(path, "sandbox-helper")}, policy,
                             concat("CORDON_HELPER_PATH is ", quote(*chosen), ", which is not a program"));
    }
    std::vector<std::string> candidates{helper_beside_cordon(caller)};
    if (!caller.home.empty()) candidates.push_back(join_path(caller.home, ".local/bin/sandbox-helper"));
    add_search_path(candidates, caller, policy, "sandbox-helper");
    return first_trusted(candidates, policy,
                         "cannot find sandbox-helper; put it beside cordon, or set CORDON_HELPER_PATH");
}

bool are_beyond_suspicion(const std::string& bwrap, const std::string& helper, const UserContext& caller) {
    return bwrap == "/usr/bin/bwrap" && helper == helper_beside_cordon(caller);
}

std::string find_bwrap(const std::string& chosen, const UserContext& caller, const Policy& policy) {
    if (!chosen.empty()) {
        return first_trusted({chosen}, policy, concat("bwrapPath ", quote(chosen), " is not a program"));
    }
    std::vector<std::string> candidates;
    add_search_path(candidates, caller, policy, "bwrap");
    return first_trusted<Unavailable>(candidates, policy,
                                      "cannot find bwrap; install the bubblewrap package");
}

std::string find_podman(const UserContext& caller, const Policy& policy) {
    std::vector<std::string> candidates;
    add_search_path(candidates, caller, policy, "podman");
    return first_trusted(candidates, policy, "cannot find podman; install the podman package");
}

}  // namespace cordon
