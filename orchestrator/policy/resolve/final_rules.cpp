// The fourth stage: denials that take a search.
#include "orchestrator/policy/resolve/denier.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "orchestrator/policy/resolve/protected_names.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

void deny_glob_matches(const RuleSet& rules, const StartDeadline& deadline, Denier& denier) {
    if (rules.deny.globs_to_search.empty()) return;
    const PathRules visible = rules.decided();
    for (const GlobMatch& match : walk(rules.deny.globs_to_search, {true, &visible, deadline})) {
        deadline.check();
        denier.deny(match.path, *rules.deny.searches[match.glob].rule);
        denier.fix_links(rules.deny.searches[match.glob].links_to_base);
    }
}

// Of what is protected, that which a change can be held for. `firm_links` are on the way to other denials.
std::vector<ProtectedName> holdable_paths(const Protections& found,
                                          std::span<const std::pair<std::string, Location>> located,
                                          const PathRules& before, std::set<std::string> firm_links) {
    std::set<std::string> firm = std::move(firm_links);
    std::map<std::string, ProtectedName, TreeOrder> paths;
    const auto add = [&](const std::string& path, const std::string& written, bool leads_on) {
        const auto is_inside = [&](const PathRule& allowance) { return is_within(allowance.path, path); };
        if (found.firm.contains(written)) firm.insert(path);
        if (!before.decide(parent_of(path)).write || std::ranges::any_of(before.allow(), is_inside)) return;
        paths.try_emplace(path, path, tool_that_obeys(written)).first->second.stays |= leads_on;
    };
    for (const auto& [path, at] : located) {
        if (at.obstacle.empty()) add(at.path, path, found.settings.contains(path));
        for (const Link& link : at.links) add(link.path, path, true);
    }
    std::vector<ProtectedName> holdable;
    for (auto& [path, name] : paths) {
        if (!firm.contains(path)) holdable.push_back(std::move(name));
    }
    return holdable;
}

Protections protect(const Setting& setting, FinalRules& result, Denier& denier) {
    RuleSet& rules = result.rules;
    const PathRules before = rules.decided();
    Protections found = find_protections(*setting.spec, *setting.caller, before, setting.guard.guards());
    // It can deny what does not exist, as the broker does, but cannot tell a git folder by its content.
    if (setting.backend == BackendKind::seatbelt) {
        std::ranges::move(find_protections(*setting.spec, *setting.caller, before, true).read_only,
                          std::back_inserter(found.read_only));
    }
    std::vector<std::pair<std::string, Location>> located;
    std::set<std::string> firm_links = rules.deny.fixed_links;
    for (const std::string& path : found.read_only) {
        const Location& at = located.emplace_back(path, locate(path)).second;
        const bool matters = before.decide(at.path).write || before.allows_beneath(at.path);
        if (matters) denier.deny(path, Access::write, Origin::protection);
        if (matters && is_within(setting.workspace, at.path) && before.decide(setting.workspace).write) {
            rules.notices.push_back(
                concat("the workspace is read-only, as tools outside the sandbox obey ", quote(path)));
        }
        denier.fix_links(at.links);
    }
    for (const std::string& path : found.hidden) {
        // A mask would be the only thing to show in a private folder.
        const PathRule* cover = before.decide(path).hidden_by;
        const bool is_covered = cover != nullptr && cover->origin.is(Origin::private_folder) &&
                                !before.allows_beneath(path) && locate(path).path == path;
        if (is_covered) continue;
        const std::set<std::string> known = std::exchange(rules.deny.fixed_links, {});
        denier.deny(path, Access::read, Origin::protection);
        firm_links.insert(rules.deny.fixed_links.begin(), rules.deny.fixed_links.end());
        rules.deny.fixed_links.insert(known.begin(), known.end());
    }
    if (setting.guard.guards())
        result.found_paths = holdable_paths(found, located, before, std::move(firm_links));
    rules.deny.fixed_links.insert(found.links.begin(), found.links.end());
    return found;
}

void deny_aliases(const MountTable& mounts, const RuleSet& rules, Denier& denier) {
    const PathRules before = rules.decided();
    for (const PathRule& rule : before.deny()) {
        if (rules.deny.missing.contains(rule.path) || rule.origin.is(Origin::private_folder) ||
            rule.origin.is(Origin::hidden_home)) {
            continue;
        }
        for (const MountTable::Alias& alias : mounts.aliases(rule.path)) {
            // A part of a hidden folder stays open if it is allowed under either name.
            const bool reopened = alias.of != rule.path && !names_writing(rule.access) &&
                                  (before.decide(alias.of).read || rules.allow.names(alias.path));
            if (!reopened && is_same_file(alias.path, alias.of)) {
                denier.deny(alias.path, rule.access, rule.origin);
            }
        }
    }
}

}  // namespace

FinalRules add_protections(const Setting& setting, const CoveredRules& covered) {
    FinalRules result{covered.rules};
    Denier denier(setting, result.rules);
    deny_glob_matches(covered.rules, setting.spec->deadline, denier);
    Protections found = protect(setting, result, denier);
    result.relative_hooks = std::move(found.relative_hooks);
    result.has_writable_repository = found.has_writable_repository;
    result.mount_table = read_small_file("/proc/self/mountinfo").value_or("");
    deny_aliases(MountTable(result.mount_table), result.rules, denier);
    return result;
}

}  // namespace cordon
