#include "orchestrator/diagnostics/summary.hpp"

#include <iterator>

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/wording.hpp"

namespace cordon {
namespace {

constexpr size_t most_lines = 8;

std::string some_of(std::span<const std::string> names) {
    constexpr size_t most_named = 5;
    const std::span named = names.first(std::min(names.size(), most_named));
    return concat(join(named, ", "),
                  named.size() < names.size() ? concat(" and ", names.size() - named.size(), " more") : "");
}

std::string describe_held(std::span<const std::string> paths) {
    return concat(paths.size(), paths.size() == 1 ? " change waits" : " changes wait",
                  " for your review: ", some_of(paths), " (cordon review)");
}

// For the first that can be saved.
std::optional<std::string> describe_saving(std::span<const Violation> denials) {
    for (const Violation& each : denials) {
        if (const std::string command = saving_command(each.remedy);
            !command.empty() && printable(command) == command)
            return concat("to allow that in this project from now on: ", command);
    }
    return std::nullopt;
}

// Nothing unless much was lost.
std::optional<std::string> describe_destruction(const undo::Outcome& changes) {
    constexpr uint64_t many_files = 25;
    constexpr uint64_t many_bytes = uint64_t{100} << 20U;
    if (changes.destroyed == 0 || (changes.destroyed < many_files && changes.saved_bytes < many_bytes))
        return std::nullopt;
    return concat("this run removed or overwrote ", changes.destroyed,
                  changes.destroyed == 1 ? " file" : " files", "; `cordon undo",
                  changes.first_step != changes.step ? concat(" ", changes.first_step) : "",
                  "` takes it back");
}

}  // namespace

std::string describe(const Violation& violation) {
    constexpr std::array<std::string_view, denial_kind_names.size()> actions{
        "read ", "write ", "connect to ", "connect to ", "call ", "run ", ""};
    return concat(
        "denied: ", actions.at(static_cast<size_t>(violation.kind)), violation.target,
        violation.process.empty() ? "" : " by ", violation.process, " (", in_words(violation.reason), ")",
        violation.count > 1 ? concat(", ", violation.count, " times") : "", offer(violation.remedy));
}

std::vector<std::string> describe_plan(const Policy& policy, const std::vector<std::string>& steps) {
    std::vector<std::string> lines;
    const auto show = [&](std::string_view verb, const PathRule& rule) {
        lines.push_back(
            concat(verb, name_of(access_names, rule.access), " ", rule.path, " (", rule.origin, ")"));
    };
    for (const PathRule& rule : policy.rules.allow()) show("allow ", rule);
    for (const PathRule& rule : policy.rules.deny()) {
        if (!policy.missing.contains(rule.path)) show("deny ", rule);
    }
    lines.insert(lines.end(), steps.begin(), steps.end());
    return lines;
}

std::string describe_exec_failure(const std::string& program, int exec_errno) {
    const bool unknown = exec_errno == ENOENT && !contains(program, '/');
    return concat("cannot run ", quote(program), ": ",
                  unknown ? "command not found" : std::strerror(exec_errno));
}

Json to_json(const CommandVerdict& verdict) {
    return Json::object()
        .set("verdict", Json::bytes(name_of(verdict_names, verdict.kind)))
        .set("reason", Json::bytes(verdict.reason))
        .set("autoAllow", Json::boolean(verdict.may_skip_prompt));
}

std::vector<std::string> summarise(const RunResult& result, bool quiet) {
    std::vector<std::string> lines = result.warnings;
    if (result.kill_reason == KillReason::cancelled) lines.emplace_back("the run was cancelled");
    if (result.kill_reason == KillReason::timeout && result.timeout && !quiet) {
        lines.push_back(
            concat("timed out after ", result.timeout->count(), " ms; allow more with --timeout"));
    }
    std::vector<Violation> denials = result.violations;
    std::erase_if(denials, is_tools_probe);
    if (result.exit_code != 0)
        std::ranges::copy_if(result.violations, std::back_inserter(denials), is_tools_probe);
    const size_t shown = std::min(denials.size(), most_lines);
    for (const Violation& violation : std::span(denials).first(shown)) {
        // A blocked command has printed nothing of its own.
        if (!quiet || violation.kind == DenialKind::command) lines.push_back(describe(violation));
    }
    if (shown < denials.size() && !quiet) {
        lines.push_back(
            concat("and ", denials.size() - shown, " more denials; list them with --report FILE"));
    }
    if (const auto line = describe_saving(std::span(denials).first(shown));
        line && result.takes_saved_rules && !quiet)
        lines.push_back(*line);
    if (!result.withheld.empty() && !quiet)
        lines.push_back(concat("withheld from the command: ", some_of(result.withheld),
                               "; if it needs one, add --env NAME"));
    if (const auto line = describe_destruction(result.changes); line && !quiet) lines.push_back(*line);
    if (result.changes.unsaved_count > 1)
        lines.push_back(concat(result.changes.unsaved_count, " changes of this run cannot be undone"));
    if (!result.held.empty()) lines.push_back(describe_held(result.held));
    return lines;
}

}  // namespace cordon
