// The second stage: grants that are found rather than written.
#include "orchestrator/policy/commands/command_environment.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/resolve/denier.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// What is found never reopens what was written to be hidden, nor follows a link out of the project.
bool may_grant(const Location& at, const Survey& survey, const Setting& setting, const RuleSet& rules) {
    const auto leaves_project = [&](const Link& link) {
        return is_within(link.path, setting.project) && !is_within(at.path, setting.project);
    };
    for (size_t i = 0; i < rules.deny.globs_to_search.size(); ++i) {
        if (hides(rules.deny.searches[i].rule->access) && covers(rules.deny.globs_to_search[i], at.path))
            return false;
    }
    return survey.written.decide(at.path).hidden_by == nullptr &&
           std::ranges::none_of(at.links, leaves_project);
}

bool is_discoverable(const std::string& path, Access access, const Setting& setting) {
    if (!setting.spec->discover_within) return true;
    const Decision most = setting.spec->discover_within->decide(path);
    return most.read && (most.write || !names_writing(access)) && (most.execute || !names_executing(access));
}

void explain_ineffective(RuleSet& rules) {
    const PathRules granted(rules.allow.rules, {});
    for (const LocatedRule& each : rules.allow.ineffective) {
        const Decision anyway = granted.decide(each.location.path);
        if (names_writing(each.rule.access) ? anyway.write : anyway.read) continue;
        if (each.location.kind == FileKind::missing) {
            rules.notices.push_back(concat(each.rule.origin, ": ", quote(each.rule.path),
                                           " grants nothing, as it does not exist"));
            continue;
        }
        rules.notices.push_back(concat(each.rule.origin, ": ", quote(each.rule.path), " grants nothing, as ",
                                       quote(each.untrusted_link), " is a link inside a writable tree; ",
                                       "if its target is meant, allow ", quote(each.location.path)));
    }
}

// "At any depth" is meant of all that the command sees of the project, and it was cordon that opened the
// rest.
void deny_throughout_repository(const std::string& repository, const Setting& setting, Denier& denier) {
    if (repository.empty() || repository == setting.workspace) return;
    for (const WrittenRule& rule : setting.spec->deny) {
        ExpandedPath path = expand_path(rule, *setting.caller);
        if ((!hides(rule.access) && !setting.holds()) || !path.pattern.starts_with("**/") ||
            locate(path.base).path != setting.workspace)
            continue;
        path.base = repository;
        denier.deny_glob(path, rule);
    }
}

void discover_wasm(const Setting& setting, const Survey& survey, DiscoveredRules& found) {
    discover_wasm_runtime(survey, setting.project, found.findings, found.wasm);
    const std::string module = join_path(setting.workspace, setting.spec->wasm_module);
    if (is_wasm_module(locate(module).path))
        found.findings.allow.push_back({module, Access::read, Origin::wasm});
}

void discover_network_settings(const Setting& setting, Findings& findings) {
    const NetworkPolicy& network = setting.network;
    if (setting.spec->discover.contains(Discovery::toolchains) || network.mode == NetworkMode::unrestricted) {
        std::ranges::move(network_files(network, *setting.caller), std::back_inserter(findings.allow));
    }
    std::ranges::move(files_with_proxy_logins(network, *setting.caller), std::back_inserter(findings.deny));
    std::ranges::move(ssh_settings(network, setting.backend), std::back_inserter(findings.substitutes));
    if (setting.guard.guards()) {
        std::ranges::move(resolver_settings(network, setting.backend),
                          std::back_inserter(findings.substitutes));
    }
}

}  // namespace

DiscoveredRules add_discovered(const Setting& setting, const WrittenRules& written) {
    const PolicySpec& spec = *setting.spec;
    const Survey survey{setting.caller,
                        setting.home,
                        written.rules.decided(),
                        {written.rules.allow.rules, {}},
                        spec.discover_within ? &*spec.discover_within : nullptr};
    DiscoveredRules found{.rules = written.rules, .wasm = {.applies = spec.runs_wasm}};
    Findings& findings = found.findings;
    if (spec.discover.contains(Discovery::toolchains) && !setting.has_image())
        discover_toolchains(survey, findings);
    if (setting.describes_machine() && !setting.has_image()) discover_machine(survey, findings);
    if (spec.runs_wasm) discover_wasm(setting, survey, found);
    if (spec.discover.contains(Discovery::git)) {
        discover_repository(survey, findings);
        discover_git_settings(survey, findings);
        // Or a checkout would stop at the edge of the folder that it was started in, half done.
        if (setting.holds() && !findings.repository.empty() &&
            survey.written.decide(setting.workspace).write &&
            !survey.written.decide(findings.repository).write) {
            findings.allow.push_back({findings.repository, Access::readwriteexecute, Origin::work_tree});
        }
    }
    if (spec.opens_main_repository) discover_main_repository(survey, findings);
    discover_network_settings(setting, findings);
    std::erase_if(findings.allow, [&](const PathRule& rule) {
        // podman writes one for the image.
        if (setting.has_image() && rule.path == "/etc/resolv.conf") return true;
        const Location at = locate(rule.path);
        return !may_grant(at, survey, setting, written.rules) ||
               !is_discoverable(at.path, rule.access, setting);
    });
    if (spec.discover.contains(Discovery::caches)) {
        discover_caches(survey, spec.cache_workspace.empty() ? setting.workspace : spec.cache_workspace,
                        passed_variables(spec.environment, *setting.caller), findings);
    }
    if (spec.discover.contains(Discovery::home)) discover_tool_settings(survey, spec, findings);

    if (!findings.allow.empty()) {
        std::vector<PathRule> wanted = std::move(found.rules.allow.wanted);
        wanted.insert(wanted.end(), findings.allow.begin(), findings.allow.end());
        found.rules.allow = Allowances::locate(std::move(wanted), setting);
    }
    Denier denier(setting, found.rules);
    for (const PathRule& rule : findings.deny) denier.deny(rule.path, rule.access, rule.origin);
    std::ranges::copy(findings.notices, std::back_inserter(found.rules.notices));
    explain_ineffective(found.rules);
    deny_throughout_repository(findings.repository, setting, denier);
    return found;
}

}  // namespace cordon
