// cordon doctor.
#include "orchestrator/cli/options.hpp"
#include "orchestrator/diagnostics/doctor/gather.hpp"
#include "orchestrator/diagnostics/doctor/show.hpp"
#include "orchestrator/policy/policy.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/undo/history.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "packaging/units.hpp"
#include "proto/base/fd.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::cli {
namespace {

std::string apparmor_profile(const std::string& folder) {
    // These would make the path a pattern, which exempts other programs too, or end it early.
    if (printable(folder) != folder || folder.find_first_of(R"("\*?[]{}^)") != std::string::npos) {
        throw Failure("an AppArmor profile cannot name ", quote(folder), ": it has a quote, backslash, ",
                      "wildcard, bracket or control character; install cordon elsewhere");
    }
    constexpr std::string_view blank = "@bindir@";
    std::string text(embedded::apparmor_profile_in);
    return text.replace(text.find(blank), blank.size(), folder == "/" ? "" : folder);
}

// What is found is run unconfined, and an earlier command could have put it there.
UserContext without_project_on_path(UserContext caller) {
    const std::string project = find_project(caller.workspace, locate(caller.home).path);
    std::vector<std::string> folders = caller.search_path();
    std::erase_if(folders, [&](const std::string& folder) {
        const auto leads_in = [&](const char* name) {
            return is_within(locate(join_path(folder, name)).path, project);
        };
        return is_within(folder, project) || contains(split(folder, '/'), "node_modules") ||
               std::ranges::any_of(std::array{"bwrap", "sandbox-helper"}, leads_in);
    });
    caller.environment["PATH"] = folders.empty() ? "/" : join(folders, ":");
    return caller;
}

std::string find_podman(const UserContext& caller) {
    for (const std::string& folder : caller.search_path()) {
        std::string path = join_path(folder, "podman");
        if (::access(path.c_str(), X_OK) == 0) return path;
    }
    return {};
}

}  // namespace

int execute(const DoctorOptions& options, const UserContext& caller) {
    if (options.apparmor_profile) {
        or_throw(write_all(STDOUT_FILENO, apparmor_profile(caller.program_folder)));
        return 0;
    }
    const UserContext wary = without_project_on_path(caller);
    doctor::Facts facts{.podman = find_podman(wary)};
#ifdef __linux__
    doctor::gather_from_linux(facts, wary);
#else
    // Seatbelt has no layers that could be tried apart.
    facts.backends = {doctor::try_backend("seatbelt", join_path(wary.program_folder, "cordon"), wary)};
#endif
    facts.daemon = doctor::try_daemon(wary);
    if (const Result<std::string> state = state_folder(caller); state && facts.kernel) {
        const undo::Usage usage = undo::usage_of_all(*state);
        facts.undo = {*state, undo::in_words(usage.bytes), usage.steps, usage.workspaces};
    }
    const doctor::Diagnosis diagnosis = doctor::diagnose(facts);
    or_throw(write_all(STDOUT_FILENO, options.as_json
                                          ? to_text(to_json(diagnosis, facts), JsonLayout::indented) + "\n"
                                          : to_lines(diagnosis)));
    return diagnosis.working_backends.empty() ? 1 : 0;
}

}  // namespace cordon::cli
