#include "orchestrator/diagnostics/hints.hpp"

#include <sys/stat.h>

#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/gate/verdict.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "policies/data.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool is_listed(const Json* patterns, std::string_view kind, const std::string& target) {
    return patterns != nullptr && std::ranges::any_of(patterns->items, [&](const Json& pattern) {
               return kind == "syscall" ? pattern.text == target
                                        : covers({"/", pattern.text.substr(1)}, target);
           });
}

bool is_quiet_probe(std::string_view kind, const std::string& target) {
    static const Json probes = or_throw(parse_json(embedded::quiet_probes_json, "quiet-probes.json"));
    return is_listed(probes.find(kind), kind, target);
}

std::optional<std::string> remedy_for(const Violation& violation) {
    static const Json remedies = or_throw(parse_json(embedded::remedies_json, "remedies.json"));
    const auto names_process = [&](const Json& pattern) {
        return name_matches(pattern.text, violation.process);
    };
    for (const Json& remedy : remedies.items) {
        if (remedy.find("kind")->text == violation.kind &&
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
    if (denial.kind == "socket") {
        return ::stat(at.path.c_str(), &status) == 0 && S_ISSOCK(status.st_mode) ? std::optional(at.path)
                                                                                 : std::nullopt;
    }
    const bool would_work = denial.kind == "read"
                                ? at.kind != FileKind::missing && !decision.read
                                : !decision.read && locate(parent_of(at.path)).kind == FileKind::folder;
    return would_work ? std::optional(at.path) : std::nullopt;
}

constexpr std::string_view create_it_first = " (create it first)";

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
    const bool is_masked = policy.backend != BackendKind::landlock && !policy.rules.decide(target).read;
    return denial.needs_folder && !is_masked ? std::string(parent_of(target)) : target;
}

// A run's ports are asked about together, and the kernel takes milliseconds to list them.
bool is_served_on_host(uint16_t port) {
    using Clock = std::chrono::steady_clock;
    static std::vector<uint16_t> ports;
    static Clock::time_point expiry;
    if (Clock::now() >= expiry) {
        ports = proxy::served_ports();
        expiry = Clock::now() + std::chrono::milliseconds(50);
    }
    return contains(ports, port);
}

// For a port of the sandbox's own loopback that nobody listened on.
std::optional<Violation> missed_host_server(const control::Denial& denial, const Policy& policy) {
    const Result<Target> target = Target::parse(denial.target);
    if (!target || !target->host.is_localhost()) return std::nullopt;
    const std::optional<proxy::Denial> why = proxy::judge_target(policy.network, *target);
    if (!why || !is_served_on_host(target->port)) return std::nullopt;
    return Violation{"network", denial.target, why->rule, why->hint, 1, denial.process};
}

}  // namespace

std::string path_to_allow_writing(const std::string& path) {
    std::string_view at = path;
    while (at != "/" && locate(at).kind == FileKind::missing) at = parent_of(at);
    return std::string(at);
}

std::string hint_for_path(std::string_view kind, const std::string& path, const std::string& home) {
    std::string allowed = kind == "write" ? path_to_allow_writing(path) : path;
    // A path that does not exist cannot be granted, so the user makes the first name that is missing.
    const bool is_to_be_made = allowed != path && is_too_broad(allowed, home);
    if (is_to_be_made) allowed = join_path(allowed, split(relative_to(path, allowed), '/').front());
    if (is_within(home, allowed) || allowed == "/") return {};
    // In a policy's path, $$ is a dollar sign.
    return concat("--allow-", kind, " ", shell_word(replace_all(allowed, "$", "$$")),
                  is_to_be_made ? create_it_first : "");
}

std::optional<Violation> violation_for(const control::Denial& denial, const Policy& policy) {
    if (denial.kind == "network") return missed_host_server(denial, policy);
    if (denial.kind == "limit" && denial.can_be_allowed) {
        return Violation{denial.kind, denial.target, denial.rule,
                         concat("a higher ", denial.rule.substr(0, denial.rule.find(' ')))};
    }
    const bool is_path =
        denial.target.starts_with('/') && contains(std::array{"read", "write", "socket"}, denial.kind);
    if (!is_path && !contains(std::array{"socket", "syscall", "limit"}, denial.kind)) return std::nullopt;
    if ((is_path || denial.kind == "syscall") && is_quiet_probe(denial.kind, denial.target)) {
        return std::nullopt;
    }

    Violation violation{denial.kind, denial.target, denial.rule, {}, 1, denial.process};
    bool can_be_allowed = denial.can_be_allowed;
    if (is_path && denial.is_absent) {
        const std::optional<std::string> on_host = hidden_counterpart(denial, policy);
        if (!on_host || is_quiet_probe(denial.kind, *on_host)) return std::nullopt;
        violation.target = *on_host;
    }
    // On the host it may lead somewhere that is denied by name.
    if (const Ruling ruling =
            is_path && can_be_allowed ? Guard(policy.broker).judge_reading(violation.target) : Ruling();
        ruling.kind == Ruling::Kind::forbidden) {
        violation.rule = ruling.rule;
        can_be_allowed = false;
    }
    // A call that is merely unlisted, or that a tool was not granted, would fail with the remedy too.
    const bool is_policys = !policy.tool.empty() || (!is_path && can_be_allowed);
    if (const std::optional<std::string> remedy = is_policys ? std::nullopt : remedy_for(violation)) {
        violation.hint = *remedy;
    } else if (can_be_allowed) {
        violation.hint =
            is_path ? hint_for_path(denial.kind, path_to_allow(denial, violation.target, policy), policy.home)
                    : concat(quote(denial.target), " in syscalls.allow");
    } else if (denial.kind == "write" && base_name(denial.target) == "config" &&
               denial.rule.find("harmless") != std::string::npos) {
        violation.hint = "filesystem.allowGitConfig";
    }
    return violation;
}

Violation lacking_grant(Violation violation, std::string_view tool, std::string_view capability,
                        std::string_view subject) {
    violation.rule = concat("not granted to ", tool);
    violation.hint = concat(capability, subject.empty() ? "" : " for ", subject, " in its manifest");
    return violation;
}

void name_missing_grant(Violation& violation, std::string_view tool) {
    const std::string hint = violation.hint;
    if (tool.empty() || hint.empty() || hint.ends_with(" in its manifest")) return;
    const std::string subject = replace_all(hint.substr(hint.find(' ') + 1), create_it_first, "");
    if (hint.starts_with("--allow-read ") || hint.starts_with("--allow-write ")) {
        violation = lacking_grant(violation, tool, hint.starts_with("--allow-read") ? "fs:read" : "fs:write",
                                  subject);
    } else if (hint.starts_with("--allow-host ")) {
        const Result<Target> target = Target::parse(violation.target);
        const uint16_t port = target ? target->port : 443;
        const bool lacks_port = port != 80 && port != 443 && !contains(subject, ':');
        violation = lacking_grant(violation, tool, port == 80 ? "net:http" : "net:https",
                                  lacks_port ? concat(subject, ":", port) : subject);
    } else if (violation.kind == "syscall" &&
               contains(std::array{"clone", "fork", "vfork"}, violation.target)) {
        violation = lacking_grant(violation, tool, "process:spawn", "");
    } else {
        violation.rule = concat("no capability grants this to ", tool);
        violation.hint.clear();
    }
}

bool is_tools_probe(const Violation& violation) {
    return violation.hint.starts_with("fs:read ") &&
           std::ranges::any_of(std::array{"/etc", "/sys", "/run", "/var/cache", "/var/lib"},
                               [&](const char* folder) { return is_within(violation.target, folder); });
}

std::vector<std::string> observed_kinds(const Policy& policy) {
    std::vector<std::string> kinds;
    const bool guards = policy.broker.guards;
    const bool is_logged = policy.backend == BackendKind::seatbelt;
    if ((guards || is_logged) && policy.broker.traces) kinds.emplace_back("read");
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
