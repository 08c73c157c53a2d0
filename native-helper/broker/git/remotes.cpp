#include "native-helper/broker/git/remotes.hpp"

#include "proto/rules/git/address.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/links.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {

Remotes::Remotes(Context& context, const std::string& file, const std::string& folder)
    : context_(&context),
      folder_(parent_of(file)),
      identity_(FileStatus::of(AT_FDCWD, folder.empty() ? folder_ : folder)) {
    const BrokerPolicy& policy = *context.policy;
    is_new_repository = context.created->has(identity_);
    is_called_dot_git = ascii_lower(base_name(folder_)) == ".git";
    is_in_cache = context.guard.is_in_cache(file);
    is_worktrees = ascii_lower(base_name(file)) != "config";
    tree_ = is_called_dot_git ? std::string(parent_of(folder_)) : folder_;
    is_top_ = contains(policy.tops, folder_) || contains(policy.tops, tree_);
    holds_relative_paths_ = policy.mode.holds() && is_new_repository && !is_top_ && !is_in_cache;
}

std::string Remotes::path_of(std::string_view written) const {
    if (holds_relative_paths_ && !written.starts_with('/')) return {};
    std::string path = normal_path(join_path(tree_, written));
    // Only a top repository stays where it is. Another can be moved up, though never out of its tree.
    const bool is_steady =
        is_top_ || (is_within(path, parent_of(tree_)) && !is_submodule(folder_, *context_->created));
    return is_steady || written.starts_with('/') ? path : "";
}

Check Remotes::ask(const std::string& place, std::string_view refusal) const {
    const std::optional<bool> may = context_->questions.may_reach(place);
    if (!may) return Objection(Objection::Kind::undecided);
    return *may ? Check() : error("names ", place, refusal);
}

Check Remotes::reach_path(const std::string& path, bool for_sending) const {
    const BrokerPolicy& policy = *context_->policy;
    const Location at = locate(path);
    const Decision decision = policy.rules.decide(at.path);
    const auto is_held = [&](const Link& link) { return context_->holding.entry_at(link.path) != nullptr; };
    if (context_->holding.entry_at(at.path) != nullptr || std::ranges::any_of(at.links, is_held))
        return error("names ", at.path, ", which may lead elsewhere on the host");
    const auto holds_it = [&](const std::string& folder) { return is_beneath(at.path, folder); };
    // Tools clone from one folder of their own into another.
    const bool is_in_home = is_in_cache && context_->guard.is_in_private_home(at.path);
    if (!decision.read && at.links.empty() &&
        (is_in_home || std::ranges::any_of(policy.private_folders, holds_it))) {
        return ask(at.path, ", where the host has something that the command cannot read");
    }
    // The host has another folder in place of a private one or the home, and so other links.
    const auto is_readable = [&](const std::string& each) {
        return policy.rules.decide(each).read && !is_kernel_path(each);
    };
    const auto is_hosts = [&](const Link& link) {
        return !is_kernel_path(link.path) && !context_->guard.is_in_private_home(link.path) &&
               std::ranges::none_of(policy.private_folders, [&](const std::string& folder) {
                   return is_beneath(link.path, folder) && !is_readable(link.path);
               });
    };
    if (!at.obstacle.empty() || !is_readable(at.path) || !std::ranges::all_of(at.links, is_hosts) ||
        context_->guard.judge_reading(at.path).denies()) {
        return error("names ", at.path, ", which the command cannot read");
    }
    if (for_sending && !decision.write && !is_in_home)
        return error("names ", at.path, ", which the command cannot write");
    return {};
}

Check Remotes::reach(std::string_view address, bool for_sending) const {
    const std::optional<GitAddress> parsed = parse_git_address(address);
    if (!parsed)
        return not_harmless("has an address that may name a program, and is not known to be harmless");
    if (parsed->path.empty()) return ask(parsed->host_and_port, ", which the command may not reach");
    const std::string path = path_of(parsed->path);
    if (path.empty()) return error("has a relative path whose meaning can change; give the full path");

    // As git does, it looks in up to four places, and follows a pointer.
    bool has_found = false;
    for (const std::string& place : {path, path + ".git"}) {
        const std::string dot_git = join_path(place, ".git");
        const bool is_file = locate(place).kind == FileKind::file;
        // Where the first is there, the second matters only if the command could have put it there.
        if (has_found && !context_->policy->rules.decide(place).read) break;
        TRY(reach_path(place, for_sending));
        if (!is_file && !context_->created->exists(place).value_or(true)) continue;
        if (!is_file) TRY(reach_path(dot_git, for_sending));
        const std::string pointed = pointed_at_by(locate(is_file ? place : dot_git).path);
        if (!pointed.empty()) TRY(reach_path(pointed, for_sending));
        has_found = true;
    }
    return {};
}

bool Remotes::is_users_address(std::string_view address) const {
    if (!is_new_repository || is_top_) return false;
    // The command may have put any address into settings that are held.
    if (context_->holding.has_mounted()) return context_->holding.is_users_address(address);
    return contains(context_->created->git_targets(Search::near, *context_->policy).users_addresses, address);
}

std::string Remotes::as_stored(std::string_view before, std::string_view after,
                               const std::string& cwd) const {
    const std::optional<Repository> here = cwd.empty() ? std::nullopt : repository_at(cwd, *context_->policy);
    const bool is_meant = here && (here->folder == folder_ || parent_of(parent_of(here->folder)) == folder_);
    const SpellOut spell_out = [](std::string_view tree, const std::string& written) {
        const std::string path = join_path(tree, written);
        const bool is_same = locate(path).path == locate(normal_path(path)).path;
        return is_same ? normal_path(path) : written;
    };
    const SpellOut unless_relative = [](std::string_view /*tree*/, const std::string& written) {
        const bool is_same =
            written.starts_with('/') && locate(written).path == locate(normal_path(written)).path;
        return is_same ? normal_path(written) : written;
    };
    std::string text = with_full_addresses(before, after, is_meant ? here->tree : tree_,
                                           holds_relative_paths_ ? unless_relative : spell_out);
    const bool drops_work_tree = !context_->policy->mode.holds() && is_submodule(folder_, *context_->created);
    return drops_work_tree ? without_new_work_tree(before, std::move(text)) : text;
}

bool Remotes::is_included(std::string_view remote, const std::string& file, int depth) const {
    // git's own limit.
    constexpr int deepest = 10;
    const Location at = locate(file);
    const auto is_held = [&](const Link& link) { return context_->holding.entry_at(link.path) != nullptr; };
    if (std::ranges::any_of(at.links, is_held)) return true;
    const std::vector<GitSetting> settings =
        parse_git_config(context_->holding.read_hosts_file(at.path).or_empty()).settings;
    return std::ranges::any_of(settings, [&](const GitSetting& each) {
        if (!each.is_include()) return depth > 0 && each.section == "remote" && each.subsection == remote;
        return depth == deepest ||
               is_included(remote, git_path(each, parent_of(file), context_->policy->home), depth + 1);
    });
}

FileStatus Remotes::record_of(std::string_view remote, std::string_view address) const {
    return context_->created->with_fact(identity_, concat(identity_.born, " ", remote, "\n", address));
}

// What the user pushes into a writable tree is the command's to pass on anyway.
bool Remotes::is_commands_own(std::string_view remote, std::string_view address) const {
    if (address.empty()) return !is_included(remote, join_path(folder_, "config"), 0);
    const std::optional<GitAddress> parsed = parse_git_address(address);
    const std::string path = parsed && !parsed->path.empty() ? path_of(parsed->path) : "";
    return context_->created->has(record_of(remote, address)) ||
           (!path.empty() && context_->policy->rules.decide(locate(path).path).write);
}

void Remotes::note_added(std::string_view before, std::string_view after) const {
    const std::vector<GitSetting> old = parse_git_config(before).settings;
    for (const GitSetting& each : parse_git_config(after).settings) {
        if ((each.is("remote", "url") || each.is("remote", "pushurl")) && !contains(old, each)) {
            context_->created->add(record_of(each.subsection.value_or(""), each.value.value_or("true")));
        }
    }
    context_->created->add_repository({folder_, tree_}, *context_->policy);
    context_->lock.note_new_settings();
}

}  // namespace cordon::helper::broker
