#include <sys/stat.h>

#include <cstdlib>
#include <filesystem>

#include "orchestrator/diagnostics/doctor/attempt.hpp"
#include "orchestrator/diagnostics/doctor/gather.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/state/folder.hpp"
#include "orchestrator/workspace/workspace.hpp"
#include "proto/json/field.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::doctor {
namespace {

// A container's root, /tmp and all, may be read-only.
Result<std::string> make_scratch_folder(const UserContext& caller) {
    for (const std::string& parent : {caller.variable("TMPDIR").value_or(""), std::string("/tmp"),
                                      std::string("/var/tmp"), caller.runtime_folder(), caller.workspace}) {
        std::string folder = join_path(parent, "cordon-doctor-XXXXXX");
        if (parent.starts_with('/') && ::mkdtemp(folder.data()) != nullptr) return folder;
    }
    return os_error("cannot make a folder to try it in; set TMPDIR to a writable one");
}

std::vector<std::string> environment_for(const UserContext& caller) {
    Environment environment = caller.environment;
    // It may be relative to a folder that the run will not start in.
    if (const auto helper = caller.variable("CORDON_HELPER_PATH")) {
        environment["CORDON_HELPER_PATH"] = join_path(caller.workspace, *helper);
    }
    return entries_of(environment);
}

Attempt run_in(const std::string& folder, BackendFacts& backend, const std::string& program,
               const UserContext& caller) {
    const std::string workspace = join_path(folder, "workspace");
    const std::string report = join_path(folder, "report.json");
    if (::mkdir(workspace.c_str(), 0700) != 0)
        return failed_attempt(os_error("cannot make ", quote(workspace)));
    Attempt run = attempt({program,
                           {"cordon", "run", "--no-daemon", "--quiet", "--backend", backend.name, "--report",
                            report, "--", "/bin/sh", "-c", "(echo >../outside) 2>/dev/null; echo >inside"},
                           environment_for(caller),
                           workspace});
    if (!run.worked) return run;
    if (!exists(join_path(workspace, "inside"))) return failed_attempt(error("the command left no trace"));
    if (exists(join_path(folder, "outside")))
        return failed_attempt(error("the command wrote outside its workspace"));

    Result<Json> result = parse_json(read_small_file(report).value_or(""), "the run's report");
    if (!result) return failed_attempt(result.failure());
    Document document(std::move(*result), "the run's report");
    backend.gaps = document.root()["enforcement"]["gaps"].texts();
    return run;
}

}  // namespace

BackendFacts try_backend(const std::string& name, const std::string& program, const UserContext& caller) {
    const Result<std::string> folder = make_scratch_folder(caller);
    if (!folder) return {name, failed_attempt(folder.failure())};
    BackendFacts backend{name};
    backend.run = run_in(*folder, backend, program, caller);
    std::error_code ignored;
    // The run was a step of that workspace's.
    if (const std::string workspace = locate(join_path(*folder, "workspace")).path; state_folder(caller)) {
        if (const Workspace tried = find_workspace(caller, workspace); tried.path == workspace)
            std::filesystem::remove_all(tried.store(), ignored);
    }
    std::filesystem::remove_all(*folder, ignored);
    return backend;
}

}  // namespace cordon::doctor
