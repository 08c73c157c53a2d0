#include "orchestrator/diagnostics/result.hpp"

#include <array>
#include <csignal>
#include <cstring>

#include "orchestrator/diagnostics/wording.hpp"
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
        .set("gaps", Json::list(in_words(enforcement.gaps)));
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
        .set("kind", Json::bytes(name_of(denial_kind_names, violation.kind)))
        .set("target", Json::bytes(violation.target))
        .set("rule", Json::bytes(in_words(violation.reason)))
        .set("hint", Json::bytes(in_words(violation.remedy)))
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
        .set("held", Json::list(result.held))
        .set("changes", to_json(result.changes))
        .set("observed", Json::list(result.observed))
        .set("warnings", Json::list(result.warnings));
}

Json typed_form(std::span<const Violation> violations) {
    Json list = Json::array();
    for (const Violation& each : violations) {
        list.add(Json::object()
                     .set("kind", Json::bytes(name_of(denial_kind_names, each.kind)))
                     .set("target", Json::bytes(each.target))
                     .set("reason", Json::integer(static_cast<int64_t>(each.reason.code)))
                     .set("facts", Json::list(each.reason.facts))
                     .set("resolvedTo", Json::bytes(each.reason.resolved_to))
                     .set("remedy", Json::integer(static_cast<int64_t>(each.remedy.kind)))
                     .set("subject", Json::bytes(each.remedy.subject))
                     .set("mustBeCreated", Json::boolean(each.remedy.must_be_created)));
    }
    return list;
}

std::vector<Violation> read_typed_violations(const Field& list) {
    const auto choice = [](const Field& number, auto last) {
        return static_cast<decltype(last)>(number.integer(0, static_cast<uint64_t>(last)));
    };
    std::vector<Violation> violations;
    for (const Field& each : list.elements()) {
        Reason reason{choice(each["reason"], Reason::last_code), {}, each["resolvedTo"].bytes()};
        for (const Field& fact : each["facts"].elements()) reason.facts.push_back(fact.bytes());
        violations.push_back({each["kind"].choice(denial_kind_names),
                              each["target"].bytes(),
                              std::move(reason),
                              {choice(each["remedy"], Remedy::last_kind), each["subject"].bytes(),
                               each["mustBeCreated"].boolean()}});
    }
    return violations;
}

}  // namespace cordon
