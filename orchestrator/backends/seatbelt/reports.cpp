#include "orchestrator/backends/seatbelt/reports.hpp"

#include <charconv>

#include "proto/rules/disk.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::seatbelt {
namespace {

std::string_view text_at(const Json& entry, std::string_view key) {
    const Json* value = entry.find(key);
    return value != nullptr ? std::string_view(value->text) : "";
}

// What comes before `end`, which is removed with it.
std::optional<std::string_view> take_until(std::string_view& text, std::string_view end) {
    const size_t at = text.find(end);
    if (at == std::string_view::npos) return std::nullopt;
    const std::string_view taken = text.substr(0, at);
    text.remove_prefix(at + end.size());
    return taken;
}

// [N duplicate report[s] for ]Sandbox: PROCESS(PID) deny(1) OPERATION[ TARGET], and the tag on a last line.
std::optional<Report> parse_message(std::string_view text) {
    Report report;
    const size_t last_line = text.rfind('\n');
    if (last_line == std::string_view::npos) return std::nullopt;
    report.tag = text.substr(last_line + 1);
    text = text.substr(0, last_line);

    const auto repeats = take_until(text, "Sandbox: ");
    const auto process = take_until(text, ") deny(");
    if (!repeats || !process || !take_until(text, ") ")) return std::nullopt;
    std::from_chars(repeats->data(), repeats->data() + repeats->size(), report.count);
    report.process = process->substr(0, process->rfind('('));
    const auto operation = take_until(text, " ");
    report.operation = operation.value_or(text);
    if (operation) report.target = text;
    return report;
}

class HostFiles final : public Disk {
public:
    bool is_own(std::string_view /*folder*/) const override { return false; }
};

Ruling ruling_for(DenialKind kind, const std::string& path, const Policy& policy) {
    // The host's /tmp is hidden here, not replaced.
    BrokerPolicy rules = policy.broker;
    rules.private_folders.clear();
    const Guard guard(rules);
    Ruling ruling = kind == DenialKind::socket  ? guard.judge_socket(path)
                    : kind == DenialKind::write ? guard.judge(Operation::write, path, HostFiles())
                                                : guard.judge_reading(path);
    const PathRule* cover = policy.rules.decide(path).hidden_by;
    if (cover != nullptr && cover->origin.is(Origin::private_folder)) {
        return {Ruling::Kind::forbidden, {Reason::hosts_temporary_folder}};
    }
    if (ruling.denies()) return ruling;
    if (kind != DenialKind::write) return {Ruling::Kind::unlisted, {Reason::unlisted}};
    return {Ruling::Kind::forbidden, {Reason::protected_or_git}};
}

}  // namespace

std::vector<std::string> log_arguments(std::string_view mark) {
    return {"stream", "--style", "ndjson", "--predicate",
            concat(R"(processID == 0 AND eventMessage CONTAINS ")", mark, "\"")};
}

std::optional<Report> parse_report(std::string_view line) {
    const Result<Json> entry = parse_json(line, "the system log", JsonDialect::strict);
    // Any process can log the same words.
    if (!entry || text_at(*entry, "processID") != "0") return std::nullopt;
    return parse_message(text_at(*entry, "eventMessage"));
}

std::optional<control::Denial> denial_for(const Report& report, const BrokerMode& mode) {
    const std::string_view operation = report.operation;
    const bool is_network = operation.starts_with("network-");
    DenialKind kind = is_network ? DenialKind::socket : DenialKind::read;
    if (operation.starts_with("file-write") || operation == "file-link") kind = DenialKind::write;
    // Every program asks for files and services that it can do without.
    if (kind == DenialKind::read && !mode.traces()) return std::nullopt;

    if (report.target.starts_with('/')) {
        return control::Denial{.kind = kind,
                               .target = normal_path(report.target),
                               .reason = {Reason::unexplained},
                               .process = report.process,
                               .needs_folder = operation == "file-write-unlink"};
    }
    const Reason::Code reason = operation == "network-outbound" ? Reason::only_proxies
                                : is_network                    ? Reason::listening
                                : operation == "mach-lookup"    ? Reason::mach_service
                                                                : Reason::profile;
    return control::Denial{is_network ? DenialKind::socket : DenialKind::syscall,
                           std::string(trim(concat(operation, " ", report.target))),
                           {reason},
                           report.process};
}

control::Denial explained(control::Denial denial, const Policy& policy) {
    Ruling ruling = ruling_for(denial.kind, denial.target, policy);
    denial.reason = std::move(ruling.reason);
    denial.can_be_allowed = ruling.kind == Ruling::Kind::unlisted;
    return denial;
}

}  // namespace cordon::seatbelt
