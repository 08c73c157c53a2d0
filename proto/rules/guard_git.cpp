// git runs the hooks and obeys the settings of any folder with `objects` and `refs` that it is led to. So
// every such folder that a command can write is kept harmless, and it matters little where pointers lead.
#include "proto/rules/git/files.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Kind = Ruling::Kind;

bool is_named(std::string_view path, std::string_view lower_name) {
    const std::string_view name = base_name(path);
    return name.size() == lower_name.size() && ascii_lower(name) == lower_name;
}

std::vector<std::string_view> folders_up_from(std::string_view folder) {
    std::vector<std::string_view> all;
    for (; folder != "/"; folder = parent_of(folder)) all.push_back(folder);
    return all;
}

// A submodule's folder is no git folder yet when git tries a link in it.
bool would_be_followed(std::string_view link, const FileFacts& facts) {
    const std::optional<std::string_view> name = Guard::name_in_git_folder(link, facts);
    return name && (!name->starts_with("modules/") || is_gits_own(base_name(link)));
}

Ruling forbid(Reason::Code code) {
    return {Kind::forbidden, {code}};
}

Ruling hold_for_git(Reason::Code code, std::string_view path, Removal removal = Removal::direct) {
    return holdable({code}, {std::string(path), "git", removal});
}

Ruling judge_way_to_obeyed(Operation operation, std::string_view changed) {
    return operation == Operation::put_link ? hold_for_git(Reason::git_obeys, changed)
                                            : refuse_unseen_content(operation, {Reason::git_obeys});
}

Ruling judge_obeyed(Operation operation, std::string_view changed, std::string_view named) {
    if (is_within(changed, named)) return hold_for_git(Reason::git_obeys, named);
    return is_beneath(named, changed) ? judge_way_to_obeyed(operation, changed) : Ruling();
}

// A link or a pointer there could lead the user's fetch to a repository that the command cannot read.
Ruling judge_way_to_remote(Operation operation, std::string_view changed, const std::string& remote) {
    if (operation == Operation::make_folder || operation == Operation::set_attributes) return {};
    if (is_beneath(remote, changed)) return refuse_unseen_content(operation, {Reason::git_remote});
    const std::string_view pointer = is_named(changed, ".git") && changed != remote ? changed : "";
    if (!pointer.empty()) changed = parent_of(changed);
    // git also tries the name with .git added.
    if (!changed.starts_with(remote) ||
        (changed != remote && ascii_lower(changed.substr(remote.size())) != ".git"))
        return {};
    if (operation == Operation::put_folder) return {Kind::only_by_copy, {Reason::git_remote}};
    // As `git submodule absorbgitdirs` leaves one, once it has moved the repository away.
    return pointer.empty() ? forbid(Reason::git_remote) : hold_for_git(Reason::git_remote, pointer);
}

bool lists_worktrees(std::string_view folder, const FileFacts& facts) {
    return is_named(folder, "worktrees") && Guard::is_git_folder(parent_of(folder), facts);
}

// A folder with HEAD and commondir serves git as a worktree's entry, wherever it is.
bool holds_git_state(std::string_view folder, const FileFacts& facts) {
    const auto has = [&](std::string_view name) {
        return facts.exists(join_path(folder, name)).value_or(true);
    };
    return Guard::is_git_folder(folder, facts) || lists_worktrees(parent_of(folder), facts) ||
           (has("HEAD") && has("commondir"));
}

Ruling judge_checked_file(Operation operation, std::string_view path, const FileFacts& facts) {
    const GitFile kind = git_file_named(path);
    const std::string_view folder = parent_of(path);
    const bool is_checked =
        is_interrupted_work(kind)
            ? holds_git_state(parent_of(folder), facts)
            : (kind == GitFile::index || kind == GitFile::conflict_list) && holds_git_state(folder, facts);
    if (!is_checked) return {};
    if ((kind == GitFile::rebase_steps || kind == GitFile::index) && operation != Operation::put_file)
        return {Kind::edited_aside};
    return operation == Operation::write ? forbid(Reason::git_continues) : Ruling{Kind::if_harmless};
}

// Whether a relative hooksPath would name something that is already in `folder`, were it a repository.
bool has_waiting_hooks(std::string_view folder, const RelativeHooks& hooks, const FileFacts& facts) {
    return facts.exists(join_path(folder, split(hooks.path, '/').front())).value_or(true);
}

Ruling judge_hook_in_worktree(Operation operation, std::string_view path, std::string_view folder,
                              const RelativeHooks& hooks, const FileFacts& facts, bool holds) {
    const std::string_view inside = relative_to(path, folder);
    if (!is_within(inside, hooks.path) && !is_within(hooks.path, inside) && !hooks.path.empty()) return {};
    const std::string target = join_path(folder, hooks.path);
    const bool is_repository = hooks.is_global && (facts.exists(join_path(folder, ".git")).value_or(true) ||
                                                   Guard::is_git_folder(folder, facts));
    if (!is_repository && !facts.has_git_pointer(folder)) return {};
    if (operation == Operation::make_folder || (operation == Operation::set_attributes && facts.is_own(path)))
        return {};
    if (!is_beneath(path, target)) return judge_way_to_obeyed(operation, path);
    std::string model = join_path(hooks.tree, relative_to(path, folder));
    return !holds && operation == Operation::create && facts.exists(model) == true
               ? Ruling{Kind::if_same, {}, std::move(model)}
               : hold_for_git(Reason::git_obeys, target);
}

}  // namespace

std::vector<std::string_view> FileFacts::possible_repositories(std::string_view folder) const {
    return folders_up_from(folder);
}

// Not HEAD, which a folder that `commondir` names can do without.
bool Guard::is_git_folder(std::string_view folder, const FileFacts& facts, bool in_doubt) {
    const auto has = [&](std::string_view name) {
        return facts.exists(join_path(folder, name)).value_or(in_doubt);
    };
    return is_named(folder, ".git") || (has("objects") && has("refs"));
}

std::optional<std::string_view> Guard::name_in_git_folder(std::string_view path, const FileFacts& facts) {
    for (std::string_view folder = parent_of(path); folder != "/"; folder = parent_of(folder)) {
        const std::string_view name = relative_to(path, folder);
        if (is_gits_own(name) && holds_git_state(folder, facts)) return name;
    }
    return std::nullopt;
}

std::vector<RelativeHooks> Guard::relative_hooks(const FileFacts& facts) const {
    std::vector<RelativeHooks> all = policy_->relative_hooks;
    std::ranges::copy(facts.git_targets(Search::near, *policy_).relative_hooks, std::back_inserter(all));
    return all;
}

// The top repositories' are among the policy's denials. Here are other repositories', and any one's in its
// worktrees.
Ruling Guard::judge_what_git_obeys(Operation operation, std::string_view path, const FileFacts& facts) const {
    const auto is_nested = [&](std::string_view folder) {
        return std::ranges::any_of(policy_->tops,
                                   [&](const std::string& top) { return is_beneath(folder, top); });
    };
    if (takes_away(operation) || !is_nested(path)) return {};
    // Such a name is rare enough to be worth a search of the whole tree.
    const std::string_view name = base_name(path);
    const bool is_likely = operation != Operation::make_folder &&
                           (is_hook_name(name) || name.find("gitconfig") != std::string_view::npos);
    const GitTargets& found = facts.git_targets(is_likely ? Search::everywhere : Search::near, *policy_);
    for (const std::string& target : found.obeyed) {
        if (Ruling ruling = judge_obeyed(operation, path, target); ruling.kind != Kind::allowed)
            return ruling;
    }
    for (const std::string& file : found.conflicted) {
        Ruling ruling =
            is_within(file, path) ? refuse_unseen_content(operation, {Reason::git_rerere_link}) : Ruling();
        if (ruling.kind != Kind::allowed) return ruling;
    }
    for (const std::string& remote : found.local_remotes) {
        Ruling ruling =
            policy_->mode.allows_any_git_setting() ? Ruling() : judge_way_to_remote(operation, path, remote);
        if (ruling.kind != Kind::allowed) return ruling;
    }
    const std::vector<RelativeHooks> relative = relative_hooks(facts);
    const std::vector<std::string_view> repositories = facts.possible_repositories(parent_of(path));
    const std::vector<std::string_view> folders =
        relative.empty() ? repositories : folders_up_from(parent_of(path));
    auto repository = repositories.begin();
    for (const std::string_view folder : folders) {
        if (!is_nested(folder)) break;
        Ruling ruling;
        if (repository != repositories.end() && repository->size() == folder.size())
            ruling = judge_what_folder_obeys(operation, path, *repository++, facts);
        for (auto hooks = relative.begin(); hooks != relative.end() && ruling.kind == Kind::allowed;
             ++hooks) {
            ruling = judge_hook_in_worktree(operation, path, folder, *hooks, facts, policy_->mode.holds());
        }
        if (ruling.kind != Kind::allowed) return ruling;
    }
    return {};
}

// This needs no search, and so holds at any depth.
Ruling Guard::judge_what_folder_obeys(Operation operation, std::string_view path, std::string_view folder,
                                      const FileFacts& facts) const {
    for (const std::string& target : facts.obeyed_by_git(folder, *policy_)) {
        // Where the settings cannot be read, the folders on the way to them must still be able to open up.
        if (target == folder && operation == Operation::set_attributes) continue;
        if (Ruling ruling = judge_obeyed(operation, path, target); ruling.kind != Kind::allowed)
            return ruling;
    }
    return {};
}

// Without its entry a worktree loses its index, and git prunes the entry of one that it cannot find.
Ruling Guard::judge_loss_of_worktree(std::string_view path, const FileFacts& facts) const {
    for (std::string_view entry = path; entry != "/" && !path.ends_with(".lock"); entry = parent_of(entry)) {
        if (!lists_worktrees(parent_of(entry), facts)) continue;
        const std::string pointer = facts.work_tree_of(entry);
        const Decision decision = policy_->rules.decide(pointer);
        if (pointer.empty() || decision.read || facts.is_own(entry) ||
            contains(policy_->abandoned_worktrees, entry))
            continue;
        // Only a top repository's were looked for on the host.
        const bool may_be_earlier_runs =
            is_private(decision) && !contains(policy_->tops, parent_of(parent_of(entry)));
        if (policy_->mode.has_own_mounts() ? !may_be_earlier_runs : facts.exists(pointer).value_or(true)) {
            return {Kind::forbidden, {Reason::git_hidden_worktree, {std::string(parent_of(pointer))}}};
        }
    }
    return {};
}

Ruling Guard::judge_git_state(Operation operation, std::string_view path, const FileFacts& facts) {
    if (operation == Operation::make_folder) return {};
    if (operation == Operation::put_link && would_be_followed(path, facts)) {
        return forbid(Reason::git_link);
    }
    const std::string_view folder = parent_of(path);
    const std::string_view above = parent_of(folder);
    if ((is_named(folder, "remotes") || is_named(folder, "branches")) && is_git_folder(above, facts)) {
        return hold_for_git(Reason::git_old_remote, path);
    }
    const std::string_view other_half = is_named(path, "commondir") ? "HEAD"
                                        : base_name(path) == "HEAD" ? "commondir"
                                                                    : "";
    if (!other_half.empty() && operation != Operation::put_folder && !lists_worktrees(above, facts) &&
        facts.exists(join_path(folder, other_half)).value_or(true)) {
        return forbid(Reason::git_redirect);
    }
    return operation == Operation::put_folder ? Ruling() : judge_checked_file(operation, path, facts);
}

Ruling Guard::judge_hook(Operation operation, std::string_view path, std::string_view hooks,
                         const FileFacts& facts) const {
    const std::string_view beneath = relative_to(path, hooks);
    const bool holds = policy_->mode.holds();
    const bool is_users = !facts.is_own(hooks) && (!beneath.empty() || operation == Operation::take_folder);
    if (takes_away(operation) && (!holds || !is_users)) return {};
    if (!holds && beneath.empty() && operation == Operation::put_folder)
        return {Kind::only_by_copy, {Reason::git_hook}};
    const bool is_harmless =
        beneath.empty() ? operation == Operation::make_folder || operation == Operation::set_attributes
                        : beneath.ends_with(".sample") && !contains(beneath, '/');
    return is_harmless ? Ruling() : hold_for_git(Reason::git_hook, hooks, Removal::set_aside);
}

Ruling Guard::judge_git(Operation operation, std::string_view path, const FileFacts& facts) const {
    for (std::string_view at = path; at != "/"; at = parent_of(at)) {
        if (!is_named(at, "hooks") || !is_git_folder(parent_of(at), facts)) continue;
        Ruling ruling = judge_hook(operation, path, at, facts);
        if (ruling.kind == Kind::allowed) continue;
        if (!is_named(parent_of(at), ".git")) ruling.reason = {Reason::git_hook_in_bare_folder};
        return ruling;
    }
    if (Ruling ruling = judge_what_git_obeys(operation, path, facts); ruling.kind != Kind::allowed)
        return ruling;
    const std::string_view folder = parent_of(path);
    if (Ruling ruling = takes_away(operation) ? judge_loss_of_worktree(path, facts) : Ruling();
        ruling.denies())
        return ruling;
    if (is_named(path, ".git")) return judge_git_pointer(operation, path, facts);
    if (is_named(path, "config.worktree") || (is_named(path, "config") && is_git_folder(folder, facts))) {
        return judge_git_settings(operation, path, facts);
    }
    if (takes_away(operation) || operation == Operation::set_attributes) return {};
    if (is_named(path, "commondir") && is_git_folder(folder, facts)) return forbid(Reason::git_redirect);
    if (Ruling ruling = judge_worktree_entry(operation, path, facts); ruling.kind != Kind::allowed)
        return ruling;
    if (Ruling ruling = judge_git_state(operation, path, facts); ruling.kind != Kind::allowed) return ruling;
    const bool may_complete =
        operation != Operation::write && (is_named(path, "objects") || is_named(path, "refs"));
    return may_complete && !is_git_folder(folder, facts, false) ? Ruling{Kind::if_safe_for_git} : Ruling();
}

Ruling Guard::judge_git_settings(Operation operation, std::string_view path, const FileFacts& facts) const {
    if (policy_->mode.allows_any_git_setting()) return {};
    const std::string_view folder = parent_of(path);
    // So that its remotes are still known if it is being moved by copying, and comes back.
    if (takes_away(operation)) facts.git_targets(Search::near, *policy_);
    const bool is_own = facts.is_own(folder);
    const bool is_at_top = contains(policy_->tops, folder) ||
                           (is_named(folder, ".git") && contains(policy_->tops, parent_of(folder)));
    if (takes_away(operation) ? is_own || !is_at_top : is_own && operation == Operation::set_attributes)
        return {};
    Ruling ruling =
        holdable({Reason::git_settings_written}, {std::string(path), "git", Removal::stays, true});
    if (operation == Operation::put_file ||
        (is_own && operation == Operation::create && !policy_->mode.holds()))
        ruling.kind = Kind::if_harmless;
    return ruling;
}

Ruling Guard::judge_git_pointer(Operation operation, std::string_view path, const FileFacts& facts) const {
    const std::string_view folder = parent_of(path);
    const bool is_at_top = contains(policy_->tops, folder);
    if (operation == Operation::take_folder && !facts.obeyed_by_git(folder, *policy_).empty()) {
        return forbid(Reason::git_settings_moved);
    }
    if (takes_away(operation)) {
        if (!is_at_top || facts.is_own(path)) return {};
        return facts.has_git_pointer(folder) ? hold_for_git(Reason::git_top_repository, path, Removal::stays)
                                             : forbid(Reason::git_top_repository);
    }
    if (operation == Operation::set_attributes) return {};
    const bool is_pointer = operation != Operation::make_folder && operation != Operation::put_folder;
    const auto is_waiting = [&](const RelativeHooks& hooks) {
        return (is_pointer || hooks.is_global) && has_waiting_hooks(folder, hooks, facts);
    };
    if (!is_at_top && std::ranges::any_of(relative_hooks(facts), is_waiting)) {
        return is_pointer ? hold_for_git(Reason::git_waiting_hooks, path) : forbid(Reason::git_waiting_hooks);
    }
    if (!is_pointer) return operation == Operation::put_folder ? Ruling{Kind::if_safe_for_git} : Ruling();
    if (is_at_top) return hold_for_git(Reason::git_redirect, path);
    // uv marks its cache with one. Otherwise it is for a new worktree, or a submodule's empty folder.
    return is_in_cache(path) || facts.is_own(folder) || facts.is_empty(folder)
               ? Ruling()
               : hold_for_git(Reason::git_redirect, path);
}

Ruling Guard::judge_worktree_entry(Operation operation, std::string_view path, const FileFacts& facts) const {
    const std::string_view folder = parent_of(path);
    if (lists_worktrees(path, facts) || lists_worktrees(folder, facts)) {
        if (operation == Operation::put_folder) return {Kind::only_by_copy, {Reason::git_redirect}};
        return operation == Operation::put_link ? forbid(Reason::git_redirect) : Ruling();
    }
    if (!lists_worktrees(parent_of(folder), facts)) return {};
    if (is_named(path, "commondir")) {
        return operation == Operation::create ? Ruling{Kind::fixed_content} : forbid(Reason::git_redirect);
    }
    if (!is_named(path, "gitdir") || facts.is_own(folder)) return {};
    // `git worktree move` renames the folder first, and the entry would be pruned if it could not follow.
    const std::string pointer = facts.work_tree_of(folder);
    const bool has_moved =
        !pointer.empty() && policy_->rules.decide(pointer).write && facts.exists(pointer) == false;
    return has_moved ? Ruling() : forbid(Reason::git_redirect);
}

}  // namespace cordon
