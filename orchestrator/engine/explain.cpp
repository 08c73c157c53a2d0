#include "orchestrator/engine/explain.hpp"

#include <unistd.h>

#include <csignal>

#include "orchestrator/engine/hints.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::optional<Location> find_on_host(const std::string& program, const Caller& caller) {
    for (const std::string& folder :
         contains(program, '/') ? std::vector{caller.workspace} : caller.search_path()) {
        Location location = locate(join_path(folder, program));
        if (location.kind == FileKind::file && ::access(location.path.c_str(), X_OK) == 0) return location;
    }
    return std::nullopt;
}

}  // namespace

std::optional<Violation> explain_failure(const RunResult& result, const std::string& program,
                                         const Policy& policy, const Caller& caller) {
    if (result.signal == SIGSYS && policy.syscalls.on_violation == OnViolation::kill) {
        return Violation{"syscall", "an unlisted system call", "not in syscalls.allow",
                         R"("@development" in syscalls.allow)"};
    }
    // Nothing reports an exec that Landlock refuses to a child, but a shell then exits with this.
    if (!policy.tool.empty() && result.exit_code == exit_codes::not_executable && result.exec_errno == 0 &&
        !policy.rules.decide("/usr/bin").execute) {
        return lacking_grant({"command", "a program, it seems"}, policy.tool, "process:spawn",
                             "that program");
    }
    const std::optional<Location> found =
        result.exec_errno != 0 ? find_on_host(program, caller) : std::nullopt;
    if (!found) return std::nullopt;
    const Decision decision = policy.rules.decide(found->path);
    if (decision.execute) return std::nullopt;
    if (!policy.tool.empty() && !policy.rules.decide("/usr/bin").execute) {
        return lacking_grant({"command", found->path}, policy.tool, "process:spawn", found->path);
    }
    const std::string rule =
        decision.hidden_by != nullptr ? decision.hidden_by->origin : "no rule allows executing it";
    return Violation{"read", found->path, rule, concat("--allow-read ", found->path)};
}

}  // namespace cordon
