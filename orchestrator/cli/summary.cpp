#include "orchestrator/cli/summary.hpp"

#include "orchestrator/support/log.hpp"

namespace cordon::cli {
namespace {

constexpr size_t most_lines = 8;

std::string describe(const Violation& violation) {
    const std::string_view action = violation.kind == "network" ? "connect to "
                                    : violation.kind == "read"  ? "read "
                                                                : "";
    return concat("denied: ", action, violation.target, " (", violation.rule, ")",
                  violation.count > 1 ? concat(", ", violation.count, " times") : "",
                  violation.hint.empty() ? "" : "; allow with ", violation.hint);
}

}  // namespace

void show_plan(const Policy& policy, const std::vector<std::string>& steps) {
    const auto show = [](std::string_view verb, const PathRule& rule) {
        log::debug(concat(verb, name_of(access_names, rule.access), " ", rule.path, " (", rule.origin, ")"));
    };
    for (const PathRule& rule : policy.rules.allow()) show("allow ", rule);
    for (const PathRule& rule : policy.rules.deny()) {
        if (!policy.missing.contains(rule.path)) show("deny ", rule);
    }
    for (const std::string& step : steps) log::debug(step);
}

void summarise(const RunResult& result, const std::string& program, const Policy& policy, bool quiet) {
    for (const std::string& gap : result.enforcement.gaps) log::debug(concat("gap: ", gap));
    if (result.exec_errno != 0) {
        const bool unknown = result.exec_errno == ENOENT && !contains(program, '/');
        log::notice(concat("cannot run ", quote(program), ": ",
                           unknown ? "command not found" : std::strerror(result.exec_errno)));
    }
    for (const std::string& warning : result.warnings) log::notice(warning);
    if (quiet) return;
    if (result.kill_reason == KillReason::timeout && policy.timeout) {
        log::notice(concat("timed out after ", policy.timeout->count(), " ms; allow more with --timeout"));
    }
    const size_t shown = std::min(result.violations.size(), most_lines);
    for (const Violation& violation : std::span(result.violations).first(shown)) {
        log::notice(describe(violation));
    }
    if (shown < result.violations.size()) {
        log::notice(
            concat("and ", result.violations.size() - shown, " more denials; list them with --report FILE"));
    }
}

}  // namespace cordon::cli
