// git runs the hooks and obeys the settings of any folder with `objects` and `refs` that it is led to. So
// every such folder that a command can write is kept harmless, and it matters little where pointers lead.
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Kind = Ruling::Kind;

constexpr std::string_view no_redirect = "git must not be pointed at other settings";

constexpr std::string_view obeyed = "git's settings name it, for hooks or as an include";

bool is_named(std::string_view path, std::string_view lower_name) {
    const std::string_view name = base_name(path);
    return name.size() == lower_name.size() && ascii_lower(name) == lower_name;
}

Ruling forbid(std::string_view rule) {
    return {Kind::forbidden, std::string(rule)};
}

// `beneath` is what follows the hooks folder.
Ruling judge_hook(Deed deed, std::string_view beneath) {
    constexpr std::string_view rule = "git would run it as a hook";
    if (takes_away(deed)) return {};
    if (beneath.empty() && deed == Deed::put_folder) return {Kind::only_by_copy, std::string(rule)};
    const bool is_harmless = beneath.empty() ? deed == Deed::make_folder || deed == Deed::set_details
                                             : beneath.ends_with(".sample") && !contains(beneath, '/');
    return is_harmless ? Ruling() : forbid(rule);
}

Ruling judge_obeyed(Deed deed, std::string_view changed, std::string_view named) {
    if (is_within(changed, named)) return forbid(obeyed);
    return is_beneath(named, changed) ? refuse_unseen_content(deed, std::string(obeyed)) : Ruling();
}

Ruling judge_hook_in_worktree(Deed deed, std::string_view path, std::string_view folder,
                              const RelativeHooks& hooks, const Site& site) {
    const std::string target = join_path(folder, hooks.path);
    if ((!is_within(path, target) && !is_within(target, path)) || !site.has_git_pointer(folder)) return {};
    if (deed == Deed::make_folder || (deed == Deed::set_details && site.is_own(path))) return {};
    if (!is_beneath(path, target)) return refuse_unseen_content(deed, std::string(obeyed));
    std::string model = join_path(hooks.tree, relative_to(path, folder));
    return deed == Deed::create && site.exists(model) == true ? Ruling{Kind::if_same, std::move(model)}
                                                              : forbid(obeyed);
}

}  // namespace

// Not HEAD, which a folder that `commondir` names can do without.
bool Guard::is_git_folder(std::string_view folder, const Site& site, bool in_doubt) {
    const auto has = [&](std::string_view name) {
        return site.exists(join_path(folder, name)).value_or(in_doubt);
    };
    return is_named(folder, ".git") || (has("objects") && has("refs"));
}

// The top repositories' are among the policy's denials. Here are nested ones', and the top's in its
// worktrees.
Ruling Guard::judge_what_git_obeys(Deed deed, std::string_view path, const Site& site) const {
    const auto is_nested = [&](std::string_view folder) {
        return std::ranges::any_of(policy_->tops,
                                   [&](const std::string& top) { return is_beneath(folder, top); });
    };
    for (std::string_view folder = parent_of(path); is_nested(folder) && !takes_away(deed);
         folder = parent_of(folder)) {
        for (const std::string& target : site.obeyed_by_git(folder)) {
            // Where the settings cannot be read, the folders on the way to them must still be able to open
            // up.
            if (target == folder && deed == Deed::set_details) continue;
            if (Ruling ruling = judge_obeyed(deed, path, target); ruling.kind != Kind::allowed) return ruling;
        }
        for (const RelativeHooks& hooks : policy_->relative_hooks) {
            if (Ruling ruling = judge_hook_in_worktree(deed, path, folder, hooks, site);
                ruling.kind != Kind::allowed) {
                return ruling;
            }
        }
    }
    return {};
}

Ruling Guard::judge_git(Deed deed, std::string_view path, const Site& site) const {
    for (std::string_view at = path; at != "/"; at = parent_of(at)) {
        if (!is_named(at, "hooks") || !is_git_folder(parent_of(at), site)) continue;
        Ruling ruling = judge_hook(deed, relative_to(path, at));
        if (ruling.kind == Kind::allowed) continue;
        if (!is_named(parent_of(at), ".git")) ruling.rule += ", as objects and refs are beside its folder";
        return ruling;
    }
    if (Ruling ruling = judge_what_git_obeys(deed, path, site); ruling.kind != Kind::allowed) return ruling;
    const std::string_view folder = parent_of(path);
    if (is_named(path, ".git")) return judge_git_pointer(deed, path, site);
    if (is_named(path, "config.worktree") || (is_named(path, "config") && is_git_folder(folder, site))) {
        return judge_git_settings(deed, folder, site);
    }
    if (takes_away(deed) || deed == Deed::set_details) return {};
    if (is_named(path, "commondir") && is_git_folder(folder, site)) return forbid(no_redirect);
    if (Ruling ruling = judge_worktree_entry(deed, path, site); ruling.kind != Kind::allowed) return ruling;
    const bool may_complete = deed != Deed::write && (is_named(path, "objects") || is_named(path, "refs"));
    return may_complete && !is_git_folder(folder, site, false) ? Ruling{Kind::if_safe_for_git} : Ruling();
}

Ruling Guard::judge_git_settings(Deed deed, std::string_view folder, const Site& site) const {
    if (policy_->allow_git_config) return {};
    if (deed == Deed::put_file) return {Kind::if_harmless};
    const bool is_own = site.is_own(folder);
    if (is_own && deed == Deed::create) return {Kind::if_harmless};
    const bool is_at_top = contains(policy_->tops, folder) ||
                           (is_named(folder, ".git") && contains(policy_->tops, parent_of(folder)));
    if (takes_away(deed) ? is_own || !is_at_top : is_own && deed == Deed::set_details) return {};
    return forbid("git's settings change only as git config changes them, in harmless keys");
}

Ruling Guard::judge_git_pointer(Deed deed, std::string_view path, const Site& site) const {
    const std::string_view folder = parent_of(path);
    const bool is_at_top = contains(policy_->tops, folder);
    if (deed == Deed::take_folder && !site.obeyed_by_git(folder).empty()) {
        return forbid("what its settings name would be unguarded meanwhile");
    }
    if (takes_away(deed)) {
        return is_at_top && !site.is_own(path) ? forbid("it is the workspace's repository") : Ruling();
    }
    if (deed == Deed::make_folder || deed == Deed::set_details) return {};
    if (deed == Deed::put_folder) return {Kind::if_safe_for_git};
    const auto is_waiting = [&](const RelativeHooks& hooks) {
        return site.exists(join_path(folder, split(hooks.path, '/').front())).value_or(true);
    };
    if (is_at_top || std::ranges::any_of(policy_->relative_hooks, is_waiting)) return forbid(no_redirect);
    // A new worktree, or a submodule's empty folder.
    return site.is_own(folder) || site.is_empty(folder) ? Ruling() : forbid(no_redirect);
}

Ruling Guard::judge_worktree_entry(Deed deed, std::string_view path, const Site& site) {
    const auto lists_worktrees = [&](std::string_view at) {
        return is_named(at, "worktrees") && is_git_folder(parent_of(at), site);
    };
    const std::string_view folder = parent_of(path);
    if (lists_worktrees(path) || lists_worktrees(folder)) {
        if (deed == Deed::put_folder) return {Kind::only_by_copy, std::string(no_redirect)};
        return deed == Deed::put_link ? forbid(no_redirect) : Ruling();
    }
    if (!lists_worktrees(parent_of(folder))) return {};
    if (is_named(path, "commondir")) {
        return deed == Deed::create ? Ruling{Kind::fixed_content} : forbid(no_redirect);
    }
    return is_named(path, "gitdir") && !site.is_own(folder) ? forbid(no_redirect) : Ruling();
}

}  // namespace cordon
