#include "orchestrator/engine/violations.hpp"

namespace cordon {
namespace {

constexpr size_t most_violations = 256;
constexpr size_t most_warnings = 8;

bool is_ignored(const Violation& violation, const IgnoredViolations& ignored, std::string_view command) {
    return std::ranges::any_of(ignored, [&](const auto& entry) {
        const auto& [in_command, in_target] = entry;
        return (in_command == "*" || command.find(in_command) != std::string_view::npos) &&
               violation.target.find(in_target) != std::string::npos;
    });
}

}  // namespace

void ViolationLog::add(Violation violation) {
    const auto known = std::ranges::find_if(violations_, [&](const Violation& other) {
        return other.target == violation.target && other.kind == violation.kind &&
               other.rule == violation.rule;
    });
    if (known != violations_.end()) {
        ++known->count;
    } else if (violations_.size() < most_violations) {
        violations_.push_back(std::move(violation));
    } else {
        ++dropped_;
    }
}

void ViolationLog::warn(const std::string& message) {
    if (warnings_.size() < most_warnings && !contains(warnings_, message)) warnings_.push_back(message);
}

void ViolationLog::report(RunResult& result, const IgnoredViolations& ignored,
                          std::string_view command) const {
    std::ranges::copy_if(violations_, std::back_inserter(result.violations), [&](const Violation& violation) {
        return !is_ignored(violation, ignored, command);
    });
    if (dropped_ > 0) {
        result.violations.push_back(
            {"limit", "further targets", concat("only ", most_violations, " are recorded"), {}, dropped_});
    }
    result.warnings = warnings_;
}

}  // namespace cordon
