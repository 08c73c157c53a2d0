#include "orchestrator/policy/resolve/denier.hpp"

#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/special_paths.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"

namespace cordon {
namespace {

// Written in a flag or a file, and not by a tool's author.
bool is_users_own(const PathRule& allowance) {
    return !is_a_default(allowance) && !allowance.origin.is(Origin::tool_grant);
}

}  // namespace

void Denier::expand_denial(const WrittenRule& rule) {
    const ExpandedPath path = expand_path(rule, *setting_->caller);
    check_kernel_path_denial(path, rule);
    // A name such as app/[id] is denied as it stands too.
    if (path.pattern.empty() || exists(path.literal)) deny(path.literal, rule);
    if (path.pattern.empty()) return;
    deny_glob(path, rule);
    deny_past_links(path, rule);
}

// A pattern meets only real paths, so a link in or after a name such as [id] has to be followed here.
void Denier::deny_past_links(ExpandedPath rest, const WrittenRule& rule) {
    while (!rest.pattern.empty()) {
        const std::string name = rest.pattern.substr(0, rest.pattern.find('/'));
        if (name.find_first_of("*?") != std::string::npos) return;
        const size_t links_so_far = locate(rest.base).links.size();
        rest.base = join_path(rest.base, replace_all(name, "\\[", "["));
        rest.pattern.erase(0, rest.pattern.find_first_not_of('/', name.size()));
        if (locate(rest.base).links.size() == links_so_far) continue;
        if (!rest.pattern.empty()) deny_glob(rest, rule);
        if (rest.pattern.empty() && !exists(rest.literal)) deny(rest.base, rule);
    }
}

void Denier::deny_glob(const ExpandedPath& path, const WrittenRule& rule) {
    const Location base = locate(path.base);
    if (!base.obstacle.empty()) return deny(path.base, rule);
    set_->deny.written_globs.push_back(join_path(base.path, path.pattern));
    if (setting_->guard.guards() || setting_->backend == BackendKind::seatbelt) {
        set_->deny.brokers_globs.push_back({base.path, path.pattern, rule.access, rule.origin, rule.yields});
        fix_links(base.links);
        // Only hiding takes mounts, and so a search. Seatbelt must pin the way to every match.
        if (setting_->guard.guards() && !hides(rule.access)) return;
    }
    // The broker refuses to open the other matches, and a search of the whole disk would take seconds.
    const bool stays_near = rule.is_searched_nearby && setting_->guard.guards() &&
                            path.pattern.starts_with("**/") && is_within(setting_->workspace, base.path);
    set_->deny.globs_to_search.push_back({stays_near ? setting_->workspace : base.path, path.pattern});
    set_->deny.searches.push_back({&rule, base.links});
}

// A preset's list of credentials is there for rules that open more than they name, and for links.
bool Denier::is_opened_by_name(const std::string& path) const {
    const auto names_it = [&](const PathRule& allowance) {
        return is_users_own(allowance) && base_name(normal_path(allowance.path)) == base_name(path) &&
               std::ranges::count(setting_->spec->sockets, allowance.origin, &WrittenRule::origin) == 0 &&
               locate(allowance.path).path == locate(path).path;
    };
    return std::ranges::any_of(set_->allow.wanted, names_it) && set_->allow.names(locate(path).path) &&
           (!setting_->spec->discover_within ||
            setting_->spec->discover_within->decide(locate(path).path).read);
}

void Denier::deny(const std::string& path, const WrittenRule& rule) {
    const Location at = locate(path);
    // The command could make an unsearchable folder of its own searchable, so that folder stands in.
    const std::string& denied = at.obstacle.empty() ? at.path : at.obstacle;
    const auto reopens = [&](const PathRule& allowance) {
        return allowance.path == denied && allowance.origin.is(Origin::srt_allow_read);
    };
    if (rule.yields ? std::ranges::any_of(set_->allow.rules, reopens)
                    : is_from_preset(rule) && is_opened_by_name(path))
        return;
    fix_links(at.links);
    if (is_within(at.obstacle, setting_->workspace)) {
        set_->notices.push_back(
            concat(quote(denied), " cannot be searched, so ", rule.origin, " applies to all of it"));
    }
    if (is_kernel_path(denied) && !can_mask_kernel_path(denied)) return;
    if (at.kind == FileKind::missing && at.obstacle.empty()) set_->deny.missing.insert(denied);
    if (at.kind == FileKind::file && at.names > 1) set_->deny.hard_linked.insert(denied);
    const bool is_idle = set_->deny.missing.contains(denied) && !names_writing(rule.access);
    (is_idle ? set_->deny.idle : set_->deny.rules).push_back({denied, rule.access, rule.origin});
}

void Denier::fix_links(const std::vector<Link>& links) {
    for (const Link& link : links) set_->deny.fixed_links.insert(link.path);
}

}  // namespace cordon
