#include "orchestrator/diagnostics/doctor/show.hpp"

#include <array>

namespace cordon::doctor {
namespace {

std::string_view word_for(Verdict verdict) {
    constexpr std::array<std::string_view, 4> words{"ok", "note", "warning", "failed"};
    return words.at(static_cast<size_t>(verdict));
}

std::string row(std::string_view verdict, std::string_view name, std::string_view text) {
    std::string line(verdict);
    line.resize(9, ' ');
    line.append(name).resize(31, ' ');
    return concat(line, printable(text), "\n");
}

Json text_or_null(const std::string& text) {
    return text.empty() ? Json() : Json::bytes(text);
}

// Always a string, whatever bytes a path or a program's complaint has.
Json prose_or_null(const std::string& text) {
    return text_or_null(printable(text));
}

}  // namespace

std::string to_lines(const Diagnosis& diagnosis) {
    std::string text;
    std::vector<std::string> fixes;
    for (const Finding& finding : diagnosis.findings) {
        text += row(word_for(finding.verdict), finding.name, finding.detail);
        if (!finding.cause.empty()) text += row("", "", "cause: " + finding.cause);
        if (finding.fix.empty() || contains(fixes, finding.fix)) continue;
        text += row("", "", "fix: " + fixes.emplace_back(finding.fix));
    }
    const std::vector<std::string>& working = diagnosis.working_backends;
    if (working.empty()) return text + "\nNo backend works, so cordon cannot be relied on here.\n";
    return concat(text, "\ncordon works here, with the ", working.front(), " backend.\n");
}

Json to_json(const Diagnosis& diagnosis, const Facts& facts) {
    const std::vector<std::string>& working = diagnosis.working_backends;
    Json checks = Json::array();
    for (const Finding& finding : diagnosis.findings) {
        checks.add(Json::object()
                       .set("name", Json::bytes(finding.name))
                       .set("status", Json::bytes(word_for(finding.verdict)))
                       .set("detail", prose_or_null(finding.detail))
                       .set("cause", prose_or_null(finding.cause))
                       .set("fix", prose_or_null(finding.fix)));
    }
    Json all = Json::object();
    all.set("ok", Json::boolean(!working.empty()))
        .set("version", Json::bytes(CORDON_VERSION))
        .set("backend", working.empty() ? Json() : Json::bytes(working.front()))
        .set("backends", Json::list(working));
    if (facts.kernel) {
        const HelperFacts& helper = facts.kernel->helper;
        all.set("kernel", Json::bytes(facts.kernel->surroundings.release))
            .set("landlockAbi", Json::integer(facts.kernel->landlock_abi))
            .set("helper", Json::object()
                               .set("path", text_or_null(helper.path))
                               .set("sha256", text_or_null(helper.digest))
                               .set("recordedSha256", Json::bytes(helper.recorded_digest)));
    }
    return std::move(all).set("checks", std::move(checks));
}

}  // namespace cordon::doctor
