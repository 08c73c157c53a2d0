#include "orchestrator/diagnostics/explain.hpp"

#include <unistd.h>

#include <csignal>

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/signing.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::optional<Location> find_on_host(const std::string& program, const UserContext& caller) {
    for (const std::string& folder :
         contains(program, '/') ? std::vector{caller.workspace} : caller.search_path()) {
        Location location = locate(join_path(folder, program));
        if (location.kind == FileKind::file && ::access(location.path.c_str(), X_OK) == 0) return location;
    }
    return std::nullopt;
}

// What its #! line names.
std::optional<std::string> interpreter_of(const Location& script) {
    constexpr size_t kernels_limit = 256;
    const std::string text = read_located_file(script.path).value_or("").substr(0, kernels_limit);
    const size_t start = text.find_first_not_of(" \t", 2);
    if (!text.starts_with("#!") || start == std::string::npos) return std::nullopt;
    return text.substr(start, text.find_first_of(" \t\n", start) - start);
}

// The program, or else the interpreter that the kernel would start for it.
std::optional<Location> first_forbidden(std::string program, const Policy& policy,
                                        const UserContext& caller) {
    constexpr int most_interpreters = 4;
    for (int depth = 0; depth <= most_interpreters; ++depth) {
        std::optional<Location> found = find_on_host(program, caller);
        if (!found || !policy.rules.decide(found->path).execute) return found;
        const bool may_look =
            policy.image.name.empty() && !Guard(policy.broker).judge_reading(found->path).denies();
        program = may_look ? interpreter_of(*found).value_or("") : "";
        if (!contains(program, '/')) break;
    }
    return std::nullopt;
}

// An interpreter needs its libraries too.
std::string what_to_allow(const std::string& program, const Policy& policy) {
    const std::string_view prefix = parent_of(parent_of(program));
    const bool is_installation = base_name(parent_of(program)) == "bin" && exists(join_path(prefix, "lib")) &&
                                 !is_within(policy.home, prefix) && base_name(prefix) != ".local" &&
                                 !policy.rules.decide(prefix).execute;
    return is_installation ? std::string(prefix) : program;
}

}  // namespace

std::optional<Violation> explain_failure(const RunResult& result, const std::string& program,
                                         const Policy& policy, const UserContext& caller) {
    if (result.signal == SIGSYS && policy.syscalls.on_violation == OnViolation::kill) {
        return Violation{DenialKind::syscall,
                         "an unlisted system call",
                         {Reason::syscall_unlisted},
                         {Remedy::allow_syscall, "@development"}};
    }
    if (std::optional<Violation> cause = explain_unsigned_commit(result, policy, caller)) return cause;
    // Nothing reports an exec that Landlock refuses to a child, but a shell then exits with this.
    if (!policy.tool.empty() && result.exit_code == exit_codes::not_executable && result.exec_errno == 0 &&
        !policy.rules.decide("/usr/bin").execute) {
        return Violation{DenialKind::command,
                         "a program, it seems",
                         {Reason::not_granted, {policy.tool}},
                         {Remedy::grant_spawn, "that program"}};
    }
    const std::optional<Location> found =
        result.exec_errno != 0 ? first_forbidden(program, policy, caller) : std::nullopt;
    if (!found) return std::nullopt;
    const Decision decision = policy.rules.decide(found->path);
    if (!policy.tool.empty() && !policy.rules.decide("/usr/bin").execute) {
        return Violation{DenialKind::command,
                         found->path,
                         {Reason::not_granted, {policy.tool}},
                         {Remedy::grant_spawn, found->path}};
    }
    if (Ruling ruling = Guard(policy.broker).judge_reading(found->path);
        ruling.kind == Ruling::Kind::forbidden) {
        return Violation{DenialKind::read, found->path, std::move(ruling.reason)};
    }
    const Reason reason = decision.hidden_by != nullptr
                              ? Reason{Reason::executable_hidden, {decision.hidden_by->origin.text()}}
                              : Reason{Reason::executing_unlisted};
    return Violation{DenialKind::read, found->path, reason,
                     remedy_for_path(DenialKind::read, what_to_allow(found->path, policy), policy.home)};
}

}  // namespace cordon
