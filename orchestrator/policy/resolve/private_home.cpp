#include "orchestrator/policy/resolve/private_home.hpp"

#include <sys/stat.h>

#include "orchestrator/policy/resolve/broker.hpp"
#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Kind = HomeEntry::Kind;

bool is_folder(const std::string& path) {
    struct stat status{};
    return ::stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

std::map<std::string, HomeEntry, TreeOrder> needed_in_home(const Policy& policy) {
    const bool has_mounts = policy.backend != BackendKind::landlock;
    std::map<std::string, HomeEntry, TreeOrder> ruled;
    const auto add = [&](const std::string& path, Kind kind, const std::string& target = {}) {
        if (is_beneath(path, policy.home))
            ruled.try_emplace(path, std::string(relative_to(path, policy.home)), kind, target);
    };
    for (const PathRule& rule : policy.rules.allow()) {
        if (!is_beneath(rule.path, policy.home) || !policy.rules.decide(rule.path).read) continue;
        add(rule.path,
            !has_mounts            ? Kind::link
            : is_folder(rule.path) ? Kind::folder
                                   : Kind::file,
            rule.path);
    }
    for (const Link& link : policy.links) add(link.path, Kind::link, has_mounts ? link.target : link.path);
    if (!has_mounts) return ruled;
    for (const PathRule& folder : policy.private_folders) add(folder.path, Kind::folder);
    for (const PathRule& rule : policy.rules.deny()) {
        if (hides(rule.access) && !policy.missing.contains(rule.path) && is_meant_for_private_files(rule) &&
            contains(policy.broker.not_private, rule.path))
            add(rule.path, policy.rules.allows_beneath(rule.path) ? Kind::folder : Kind::any);
    }
    for (const std::string& path : policy.placeholders) add(path, Kind::folder);
    add(policy.workspace, Kind::folder);
    return ruled;
}

}  // namespace

bool is_meant_for_private_files(const PathRule& denial) {
    return denial.origin.is_any_of({Origin::file, Origin::flag, Origin::tool_grant, Origin::private_folder});
}

bool can_have_private_home(const Policy& policy) {
    const Decision decision = policy.rules.decide(policy.home);
    const auto makes_writable = [&](const PathRule& rule) {
        return names_writing(rule.access) && is_within(policy.home, rule.path);
    };
    return policy.broker.mode.guards() && !policy.home.empty() && decision.hidden_by != nullptr &&
           !decision.hidden_by->origin.is(Origin::private_folder) && decision.write_denied_by == nullptr &&
           std::ranges::none_of(policy.rules.allow(), makes_writable);
}

std::vector<std::string> not_private(const Policy& policy, const UserContext& caller,
                                     std::span<const PathRule> wanted) {
    std::vector<std::string> paths;
    for (const PathRule& rule : wanted) {
        if (names_writing(rule.access) && !rule.origin.is(Origin::cache))
            paths.push_back(locate(rule.path).path);
    }
    for (const PathRule& rule : policy.rules.allow()) {
        if (policy.rules.decide(rule.path).read) paths.push_back(rule.path);
    }
    for (const PathRule& rule : policy.rules.deny()) {
        if (is_meant_for_private_files(rule)) paths.push_back(rule.path);
    }
    // Other sandboxes have their caches mounted in the first. In the second a cordon inside would find
    // nothing.
    for (const std::string& own : {workspace_caches(caller), join_path(caller.state_home(), "cordon")})
        paths.push_back(locate(own).path);
    std::erase_if(paths, [&](const std::string& path) {
        return !is_beneath(path, policy.home) || !relative_to(path, policy.home).starts_with('.');
    });
    return paths;
}

bool has_copy_in_home(const Policy& policy, std::string_view path) {
    return std::ranges::any_of(policy.private_home.copies, [&](const SettingsCopy& copy) {
        return copy.place == SettingsCopy::Place::home && join_path(policy.home, copy.path) == path;
    });
}

Policy with_private_home(Policy policy, std::string folder) {
    policy.private_home.folder = std::move(folder);
    const auto without_copied = [&](const PathRules& rules) {
        std::vector<PathRule> allow = rules.allow();
        std::erase_if(allow, [&](const PathRule& rule) {
            return rule.origin.is(Origin::git) && has_copy_in_home(policy, rule.path);
        });
        return PathRules(std::move(allow), rules.deny());
    };
    const PathRules before = std::exchange(policy.rules, without_copied(policy.rules));
    const auto is_replaced = [&](const std::string& path) {
        return before.decide(path).read && !policy.rules.decide(path).read;
    };
    std::erase_if(policy.substitutes, [&](const Substitute& each) { return is_replaced(each.path); });
    std::erase_if(policy.links, [&](const Link& link) { return has_copy_in_home(policy, link.path); });
    BrokerPolicy& broker = policy.broker;
    broker.rules = without_copied(broker.rules);
    std::erase_if(broker.not_private, is_replaced);
    if (policy.backend == BackendKind::landlock) {
        // pnpm takes no ~ there.
        for (SettingsCopy& copy : policy.private_home.copies)
            copy.content = replace_all(copy.content, "store-dir=" + policy.home,
                                       "store-dir=" + policy.private_home.folder);
        return policy;
    }
    broker.lock_ranges = lock_ranges_of(broker, policy);
    for (const HomeEntry& entry : home_entries(policy)) {
        const std::string path = join_path(policy.home, entry.path);
        struct stat status{};
        if (!entry.path.starts_with('.') || entry.kind == Kind::link || !policy.rules.decide(path).read)
            continue;
        const bool is_mounted_folder = entry.kind == Kind::folder && ::stat(path.c_str(), &status) == 0;
        broker.mounted_in_home.push_back({path, is_mounted_folder ? status.st_ino & INT64_MAX : 0});
    }
    return policy;
}

std::vector<HomeEntry> home_entries(const Policy& policy) {
    std::vector<HomeEntry> entries;
    std::string_view covered;
    for (auto& [path, entry] : needed_in_home(policy)) {
        if (!covered.empty() && is_beneath(path, covered)) continue;
        const bool is_plain = entry.kind == Kind::folder && !policy.rules.decide(path).read &&
                              !contains(policy.broker.not_private, path);
        if (!is_plain) covered = path;
        entries.push_back(std::move(entry));
    }
    return entries;
}

}  // namespace cordon
