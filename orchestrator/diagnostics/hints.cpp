#include "orchestrator/diagnostics/hints.hpp"

#include <sys/stat.h>

#include "orchestrator/backends/seatbelt/reports.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/gate/verdict.hpp"
#include "orchestrator/support/failure.hpp"
#include "policies/data.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool is_listed(const Json* patterns, DenialKind kind, const std::string& target) {
    return patterns != nullptr && std::ranges::any_of(patterns->items, [&](const Json& pattern) {
               return kind == DenialKind::syscall ? pattern.text == target
                                                  : covers({"/", pattern.text.substr(1)}, target);
           });
}

bool is_quiet_probe(DenialKind kind, const std::string& target) {
    static const Json probes = or_throw(parse_json(embedded::quiet_probes_json, "quiet-probes.json"));
    return is_listed(probes.find(name_of(denial_kind_names, kind)), kind, target);
}

std::optional<std::string> advice_for(const Violation& violation) {
    static const Json remedies = or_throw(parse_json(embedded::remedies_json, "remedies.json"));
    const auto names_process = [&](const Json& pattern) {
        return name_matches(pattern.text, violation.process);
    };
    for (const Json& remedy : remedies.items) {
        if (remedy.find("kind")->text == name_of(denial_kind_names, violation.kind) &&
            std::ranges::any_of(remedy.find("processes")->items, names_process) &&
            is_listed(remedy.find("targets"), violation.kind, violation.target)) {
            return remedy.find("hint")->text;
        }
    }
    return std::nullopt;
}

// For a path that was not there inside: what it is on the host, if being hidden is why the call failed.
std::optional<std::string> hidden_counterpart(const control::Denial& denial, const Policy& policy) {
    const Location at = locate(denial.target);
    const Decision decision = policy.rules.decide(at.path);
    struct stat status{};
    if (denial.kind == DenialKind::socket) {
        return ::stat(at.path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? std::optional(at.path)
                                                                                 : std::nullopt;
    }
    const bool would_work = denial.kind == DenialKind::read
                                ? at.kind != FileKind::missing && !decision.read
                                : !decision.read && locate(parent_of(at.path)).kind == FileKind::folder;
    return would_work ? std::optional(at.path) : std::nullopt;
}

// The folders in which all kinds of things are kept.
bool is_too_broad(std::string_view folder, const std::string& home) {
    if (parent_of(folder) == "/" || is_within(home, folder)) return true;
    return !home.empty() && is_beneath(folder, home) &&
           contains(std::array{".config", ".cache", ".local", ".local/share", ".local/state"},
                    relative_to(folder, home));
}

// Making a name needs its folder, unless it was made only because a mount hides the one that is there.
std::string path_to_allow(const control::Denial& denial, const std::string& target, const Policy& policy) {
    if (locate(target).kind == FileKind::missing) return target;
    const bool is_covered = policy.backend != BackendKind::landlock ||
                            (policy.private_home.applies && is_beneath(target, policy.home));
    const bool is_masked = is_covered && !policy.rules.decide(target).read;
    return denial.needs_folder && !is_masked ? std::string(parent_of(target)) : target;
}

// The kernel takes milliseconds to list them, so that is done only when needed, and once for many denials.
using HostsPorts = std::optional<std::vector<uint16_t>>;

// For a port of the sandbox's own loopback that nobody listened on.
std::optional<Violation> missed_host_server(const control::Denial& denial, const Policy& policy,
                                            HostsPorts& served) {
    const Result<Target> target = Target::parse(denial.target);
    if (!target || !target->host.is_localhost()) return std::nullopt;
    const std::optional<proxy::Denial> why = proxy::judge_target(policy.network, *target);
    if (!why) return std::nullopt;
    if (!served) served = proxy::served_ports();
    if (!contains(*served, target->port)) return std::nullopt;
    return Violation{DenialKind::network, denial.target, why->reason, why->remedy, 1, denial.process};
}

std::optional<Violation> denied_call(const control::Denial& denial, const Policy& policy) {
    if (is_quiet_probe(denial.kind, denial.target)) return std::nullopt;
    Violation violation{denial.kind, denial.target, denial.reason, {}, 1, denial.process};
    // A call that is merely unlisted, or that a tool was not granted, would fail with the advice too.
    if (denial.can_be_allowed) {
        violation.remedy = {Remedy::allow_syscall, denial.target};
    } else if (const std::optional<std::string> advice =
                   policy.tool.empty() ? advice_for(violation) : std::nullopt) {
        violation.remedy = {Remedy::advice, *advice};
    }
    return violation;
}

std::optional<Violation> denied_path(const control::Denial& denial, const Policy& policy) {
    if (is_quiet_probe(denial.kind, denial.target)) return std::nullopt;
    Violation violation{denial.kind, denial.target, denial.reason, {}, 1, denial.process};
    if (denial.is_absent) {
        const std::optional<std::string> on_host = hidden_counterpart(denial, policy);
        if (!on_host || is_quiet_probe(denial.kind, *on_host)) return std::nullopt;
        violation.target = *on_host;
    }
    // On the host it may lead somewhere that is denied by name.
    const Ruling on_host =
        denial.can_be_allowed ? Guard(policy.broker).judge_reading(violation.target) : Ruling();
    const bool is_denied_by_name = on_host.kind == Ruling::Kind::forbidden;
    if (is_denied_by_name) violation.reason = on_host.reason;

    if (const std::optional<std::string> advice =
            policy.tool.empty() ? advice_for(violation) : std::nullopt) {
        violation.remedy = {Remedy::advice, *advice};
    } else if (denial.can_be_allowed && !is_denied_by_name) {
        violation.remedy =
            remedy_for_path(denial.kind, path_to_allow(denial, violation.target, policy), policy.home);
    } else if (base_name(denial.target) == "config" &&
               contains(std::array{Reason::git_setting_not_harmless, Reason::git_settings_written},
                        denial.reason.code)) {
        violation.remedy = {Remedy::allow_git_config};
    } else if (denial.reason.unheld == Unheld::by_policy && policy.tool.empty()) {
        violation.remedy = {Remedy::hold};
    }
    return violation;
}

std::optional<Violation> violation_for(const control::Denial& denial, const Policy& policy,
                                       HostsPorts& served) {
    Violation plain{denial.kind, denial.target, denial.reason, {}, 1, denial.process};
    const bool is_path = denial.target.starts_with('/');
    switch (denial.kind) {
    case DenialKind::network: return missed_host_server(denial, policy, served);
    case DenialKind::syscall: return denied_call(denial, policy);
    case DenialKind::limit:
        if (denial.reason.code != Reason::limit || denial.reason.facts.empty()) return plain;
        return Violation{denial.kind,
                         denial.target,
                         denial.reason,
                         {Remedy::raise_limit, "limits." + denial.reason.facts.front()}};
    case DenialKind::socket:
        if (!is_path) return plain;
        break;
    case DenialKind::command: return std::nullopt;
    case DenialKind::read:
    case DenialKind::write: break;
    }
    if (!is_path) return std::nullopt;
    return denied_path(
        denial.reason.code == Reason::unexplained ? seatbelt::explained(denial, policy) : denial, policy);
}

Remedy grant_in_place_of(const Violation& violation) {
    const Remedy& remedy = violation.remedy;
    if (remedy.kind == Remedy::allow_read) return {Remedy::grant_read, remedy.subject};
    if (remedy.kind == Remedy::allow_write) return {Remedy::grant_write, remedy.subject};
    if (remedy.kind == Remedy::allow_host) {
        const Result<Target> target = Target::parse(violation.target);
        const uint16_t port = target ? target->port : 443;
        const bool lacks_port = port != 80 && port != 443 && !contains(remedy.subject, ':');
        return {port == 80 ? Remedy::grant_http : Remedy::grant_https,
                lacks_port ? concat(remedy.subject, ":", port) : remedy.subject};
    }
    const bool spawns = violation.kind == DenialKind::syscall &&
                        contains(std::array{"clone", "fork", "vfork"}, violation.target);
    return {spawns ? Remedy::grant_spawn : Remedy::none};
}

}  // namespace

std::vector<std::optional<Violation>> violations_for(std::span<const CountedDenial> denials,
                                                     const Policy& policy) {
    HostsPorts served;
    std::vector<std::optional<Violation>> violations;
    for (const auto& [denial, count] : denials) {
        std::optional<Violation>& violation = violations.emplace_back(violation_for(denial, policy, served));
        if (violation) violation->count = count;
    }
    return violations;
}

std::string path_to_allow_writing(const std::string& path) {
    std::string_view at = path;
    while (at != "/" && locate(at).kind == FileKind::missing) at = parent_of(at);
    return std::string(at);
}

Remedy remedy_for_path(DenialKind kind, const std::string& path, const std::string& home) {
    std::string allowed = kind == DenialKind::write ? path_to_allow_writing(path) : path;
    // A path that does not exist cannot be granted, so the user makes the first name that is missing.
    const bool is_to_be_made = allowed != path && is_too_broad(allowed, home);
    if (is_to_be_made) allowed = join_path(allowed, split(relative_to(path, allowed), '/').front());
    if (is_within(home, allowed) || allowed == "/") return {};
    return {kind == DenialKind::write  ? Remedy::allow_write
            : kind == DenialKind::read ? Remedy::allow_read
                                       : Remedy::allow_socket,
            std::move(allowed), is_to_be_made};
}

void name_missing_grant(Violation& violation, const std::string& tool) {
    if (tool.empty() || !violation.remedy || violation.remedy.is_grant()) return;
    violation.remedy = grant_in_place_of(violation);
    violation.reason = {violation.remedy ? Reason::not_granted : Reason::no_capability, {tool}};
}

bool is_tools_probe(const Violation& violation) {
    return violation.remedy.kind == Remedy::grant_read &&
           std::ranges::any_of(std::array{"/etc", "/sys", "/run", "/var/cache", "/var/lib"},
                               [&](const char* folder) { return is_within(violation.target, folder); });
}

std::vector<std::string> observed_kinds(const Policy& policy) {
    std::vector<std::string> kinds;
    const bool guards = policy.broker.mode.guards();
    const bool is_logged = policy.backend == BackendKind::seatbelt;
    if ((guards || is_logged) && policy.broker.mode.traces()) kinds.emplace_back("read");
    if (guards || is_logged) kinds.emplace_back("write");
    if (policy.network.mode == NetworkMode::filtered ||
        (guards && policy.network.mode == NetworkMode::none)) {
        kinds.emplace_back("network");
    }
    if (guards) kinds.insert(kinds.end(), {"socket", "syscall"});
    if (is_logged) kinds.emplace_back("socket");
    kinds.emplace_back("command");
    return kinds;
}

}  // namespace cordon
