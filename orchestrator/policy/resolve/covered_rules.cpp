// The third stage: the host's folders that a sandbox does not see.
#include <unistd.h>

#include "orchestrator/policy/resolve/stages.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// No rule speaks of the folder as a whole, so an empty one can take its place.
bool is_unclaimed(const std::string& path, const Setting& setting, const PathRules& rules) {
    const Decision decision = rules.decide(path);
    return !decision.read && decision.hidden_by == nullptr && decision.write_denied_by == nullptr &&
           !is_kernel_path(path) && path != setting.home;
}

// The user's own, so that a socket which is granted there keeps its name. Empty if it is to stay the host's.
std::string runtime_folder(const Setting& setting, const PathRules& rules) {
    std::string usual = concat("/run/user/", ::geteuid());
    const std::string given = setting.spec->discover_within ? "" : setting.caller->runtime_folder();
    const Location at = locate(given.empty() ? usual : given);
    if (rules.decide(at.path).write) return {};
    const bool can_be_used = at.kind == FileKind::folder && parent_of(at.path) != "/" &&
                             !is_within(setting.home, at.path) &&
                             !setting.spec->private_folders.contains(at.path) && at.path != "/var/tmp";
    if (can_be_used && is_unclaimed(at.path, setting, rules)) return at.path;
    return locate(usual).path == usual && is_unclaimed(usual, setting, rules) ? usual : "";
}

// Those that any program may count on.
std::set<std::string> machines_folders(const Setting& setting, const PathRules& rules,
                                       Environment& variables) {
    std::set<std::string> folders;
    if (!setting.describes_machine()) return folders;
    // Without mounts, only a variable can lead to one.
    if (setting.backend != BackendKind::landlock && is_unclaimed(locate("/var/tmp").path, setting, rules))
        folders.emplace("/var/tmp");
    if (std::string runtime = runtime_folder(setting, rules); !runtime.empty()) {
        variables["XDG_RUNTIME_DIR"] = runtime;
        folders.insert(std::move(runtime));
    }
    return folders;
}

std::vector<PathRule> add_private_folders(const Setting& setting, RuleSet& rules, Environment& variables) {
    std::vector<PathRule> folders;
    const PathRules before = rules.decided();
    std::set<std::string> names = machines_folders(setting, before, variables);
    names.insert(setting.spec->private_folders.begin(), setting.spec->private_folders.end());
    for (const std::string& name : names) {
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
    covered.private_folders = add_private_folders(setting, covered.rules, covered.variables);
    hide_home(setting, covered.rules);
    return covered;
}

}  // namespace cordon
