#include "orchestrator/diagnostics/result.hpp"

#include <array>
#include <csignal>
#include <cstring>

#include "orchestrator/support/platform.hpp"

namespace cordon {
namespace {

Json to_json(const Enforcement& enforcement) {
    return Json::object()
        .set("backend", Json::bytes(enforcement.backend))
        .set("namespaces", Json::boolean(enforcement.namespaces))
        .set("pivotRoot", Json::boolean(enforcement.pivot_root))
        .set("bindMounts", Json::boolean(enforcement.bind_mounts))
        .set("landlock", Json::boolean(enforcement.landlock))
        .set("landlockAbi", Json::integer(enforcement.landlock_abi))
        .set("seccomp", Json::boolean(enforcement.seccomp))
        .set("capDrop", Json::boolean(enforcement.capability_drop))
        .set("guard", Json::bytes(enforcement.guard))
        .set("limits", enforcement.limits.empty() ? Json() : Json::bytes(enforcement.limits))
        .set("gaps", Json::list(enforcement.gaps));
}

Json in_milliseconds(std::chrono::steady_clock::duration duration) {
    const auto tenths = duration / std::chrono::microseconds(100);
    return Json::leaf(Json::Kind::number, concat(tenths / 10, ".", tenths % 10));
}

}  // namespace

std::string signal_name(int number) {
    return platform::signal_name(number);
}

Json to_json(const Violation& violation) {
    return Json::object()
        .set("kind", Json::bytes(violation.kind))
        .set("target", Json::bytes(violation.target))
        .set("rule", Json::bytes(violation.rule))
        .set("hint", Json::bytes(violation.hint))
        .set("process", Json::bytes(violation.process))
        .set("count", Json::integer(static_cast<int64_t>(violation.count)));
}

Json to_json(const RunResult& result) {
    Json violations = Json::array();
    for (const Violation& violation : result.violations) violations.add(to_json(violation));
    constexpr std::array<std::string_view, 4> reasons{"timeout", "oom", "signal", "cancelled"};
    Json reason;
    if (result.kill_reason) reason = Json::bytes(reasons.at(static_cast<size_t>(*result.kill_reason)));
    return Json::object()
        .set("exitCode", Json::integer(result.exit_code))
        .set("signal", result.signal != 0 ? Json::bytes(signal_name(result.signal)) : Json())
        .set("durationMs", in_milliseconds(result.duration))
        .set("cpuMs", in_milliseconds(result.usage.cpu))
        .set("peakMemoryBytes", Json::integer(static_cast<int64_t>(result.usage.peak_memory)))
        .set("killed", Json::boolean(result.kill_reason.has_value()))
        .set("killReason", std::move(reason))
        .set("enforcement", to_json(result.enforcement))
        .set("violations", std::move(violations))
        .set("observed", Json::list(result.observed))
        .set("warnings", Json::list(result.warnings));
}

}  // namespace cordon
