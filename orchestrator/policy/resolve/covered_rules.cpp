// The third stage: the host's folders that a sandbox does not see.
#include "orchestrator/policy/resolve/stages.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

std::vector<PathRule> add_private_folders(const Setting& setting, RuleSet& rules) {
    std::vector<PathRule> folders;
    const PathRules before = rules.decided();
    for (const std::string& name : setting.spec->private_folders) {
        const Location at = locate(name);
        const Decision decision = before.decide(at.path);
        const bool hidden_by_name = decision.hidden_by != nullptr && decision.hidden_by->path == at.path;
        if (rules.allow.names(at.path) || hidden_by_name || (decision.read && at.kind != FileKind::folder)) {
            continue;
        }
        const Origin origin(Origin::private_folder);
        const Access access = decision.write_denied_by != nullptr ? Access::read : Access::readwriteexecute;
        folders.push_back({at.path, access, origin});
        rules.allow.links.insert(rules.allow.links.end(), at.links.begin(), at.links.end());
        rules.deny.rules.push_back({at.path, Access::read, origin});
        // "Everything is readable" must not lose the very folders that the command starts from.
        for (const std::string& kept : {setting.workspace, setting.home}) {
            if (is_beneath(kept, at.path) && before.decide(kept).read) {
                rules.allow.rules.push_back({kept, Access::execute, origin});
            }
        }
    }
    return folders;
}

// A home folder can lie inside a preset's system folder, or inside a private and so writable one.
void hide_home(const Setting& setting, RuleSet& rules) {
    const std::string& home = setting.home;
    if (home.empty() || home == "/") return;
    const auto opens_on_purpose = [&](const PathRule& rule) {
        if (!is_within(home, rule.path) || rule.origin.is(Origin::private_folder)) return false;
        return !rule.origin.is(Origin::preset) || rule.path == setting.workspace;
    };
    if (std::ranges::any_of(rules.allow.rules, opens_on_purpose)) return;
    std::erase_if(rules.allow.rules, [&](const PathRule& rule) { return rule.path == home; });
    if (!setting.spec->private_folders.contains(home)) {
        rules.deny.rules.push_back({home, Access::read, Origin::hidden_home});
    }
}

}  // namespace

CoveredRules cover_hosts_folders(const Setting& setting, const DiscoveredRules& discovered) {
    CoveredRules covered{discovered.rules};
    covered.private_folders = add_private_folders(setting, covered.rules);
    hide_home(setting, covered.rules);
    return covered;
}

}  // namespace cordon
