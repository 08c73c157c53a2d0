#include "orchestrator/diagnostics/violations.hpp"

#include "orchestrator/diagnostics/hints.hpp"

namespace cordon {
namespace {

constexpr size_t most_violations = 256;
constexpr size_t most_warnings = 8;

}  // namespace

ViolationLog::ViolationLog(const IgnoredViolations& ignored, std::string_view command,
                           std::function<void(const Violation&)> on_first, std::string tool)
    : on_first_(std::move(on_first)), tool_(std::move(tool)) {
    for (const auto& [in_command, in_target] : ignored) {
        if (in_command == "*" || command.find(in_command) != std::string_view::npos) {
            ignored_targets_.push_back(in_target);
        }
    }
}

void ViolationLog::add(Violation violation) {
    const auto is_in_target = [&](const std::string& text) {
        return violation.target.find(text) != std::string::npos;
    };
    if (std::ranges::any_of(ignored_targets_, is_in_target)) return;
    name_missing_grant(violation, tool_);
    const auto known = std::ranges::find_if(violations_, [&](const Violation& other) {
        return other.target == violation.target && other.kind == violation.kind &&
               other.reason == violation.reason && other.remedy == violation.remedy;
    });
    if (known != violations_.end()) {
        known->count += violation.count;
    } else if (violations_.size() < most_violations) {
        if (on_first_) on_first_(violation);
        violations_.push_back(std::move(violation));
    } else {
        dropped_ += violation.count;
    }
}

void ViolationLog::warn(const std::string& message) {
    if (warnings_.size() < most_warnings && !contains(warnings_, message)) warnings_.push_back(message);
}

void ViolationLog::report(RunResult& result) const {
    result.violations.insert(result.violations.end(), violations_.begin(), violations_.end());
    if (dropped_ > 0) {
        result.violations.push_back({DenialKind::limit,
                                     "further targets",
                                     {Reason::engine_keeps_only, {concat(most_violations)}},
                                     {},
                                     dropped_});
    }
    result.warnings.insert(result.warnings.end(), warnings_.begin(), warnings_.end());
}

void Audience::join(const std::shared_ptr<ViolationLog>& log) {
    RunResult backlog;
    std::exchange(*unheard_, {}).report(backlog);
    for (Violation& violation : backlog.violations) log->add(std::move(violation));
    for (const std::string& warning : backlog.warnings) log->warn(warning);
    std::erase_if(logs_, std::mem_fn(&std::weak_ptr<ViolationLog>::expired));
    logs_.push_back(log);
}

std::vector<std::shared_ptr<ViolationLog>> Audience::listening() {
    std::vector<std::shared_ptr<ViolationLog>> all;
    for (const std::weak_ptr<ViolationLog>& each : logs_) {
        if (std::shared_ptr<ViolationLog> log = each.lock()) all.push_back(std::move(log));
    }
    if (all.empty()) all.push_back(unheard_);
    return all;
}

void Audience::add(const Violation& violation) {
    for (const std::shared_ptr<ViolationLog>& log : listening()) log->add(violation);
}

void Audience::warn(const std::string& message) {
    for (const std::shared_ptr<ViolationLog>& log : listening()) log->warn(message);
}

}  // namespace cordon
