// The rules that a policy wrote, and protected names. guard_git.cpp has git's, guard_home.cpp the private
// home's.
#include "proto/rules/guard.hpp"

#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using Kind = Ruling::Kind;

bool is_within_any(std::string_view path, const std::vector<std::string>& trees) {
    return std::ranges::any_of(trees, [&](const std::string& tree) { return is_within(path, tree); });
}

// The part of `path` that ends with `name`, which is a view into it.
std::string_view up_to(std::string_view path, std::string_view name) {
    return path.substr(0, static_cast<size_t>(name.end() - path.begin()));
}

Ruling denied_by(const Origin& origin) {
    return {Kind::forbidden, {Reason::denied_by, {origin.text()}}};
}

Ruling not_granted(const Decision& decision, Reason::Code if_unlisted) {
    if (decision.hidden_by == nullptr) return {Kind::unlisted, {if_unlisted}};
    const Origin& origin = decision.hidden_by->origin;
    return origin.is(Origin::hidden_home) ? Ruling{Kind::unlisted, {Reason::hidden_home}} : denied_by(origin);
}

}  // namespace

Ruling refuse_unseen_content(Operation operation, Reason reason) {
    if (operation == Operation::put_link) return {Kind::forbidden, std::move(reason)};
    return operation == Operation::put_folder ? Ruling{Kind::only_by_copy, std::move(reason)} : Ruling();
}

bool takes_away(Operation operation) {
    return operation == Operation::remove || operation == Operation::take_file ||
           operation == Operation::take_folder;
}

Guard::Guard(const BrokerPolicy& policy) : policy_(&policy) {
    std::vector<GlobSet::Pattern> globs;
    globs.reserve(policy.globs.size());
    for (const GlobRule& glob : policy.globs)
        globs.push_back({join_path(quote_wildcards(glob.base), glob.pattern), globs.size()});
    if (!globs.empty()) root_state_ = globs_.add(globs);
    for (const ProtectedName& entry : policy.protected_names) {
        const std::string_view whole = entry.pattern;
        const std::string_view first = whole.substr(0, whole.find('/'));
        const NamePattern pattern{&entry, first, whole.substr(std::min(first.size() + 1, whole.size())),
                                  first.substr(0, first.find('*')), first.substr(first.rfind('*') + 1)};
        if (!first.starts_with('.')) patterns_[0].push_back(pattern);
        if (first.starts_with('.') || first.starts_with('*')) patterns_[1].push_back(pattern);
        if (!pattern.start.empty()) {
            first_letters_[static_cast<uint8_t>(pattern.start.front())] = true;
        } else if (!pattern.end.empty()) {
            last_letters_[static_cast<uint8_t>(pattern.end.back())] = true;
        } else {
            first_letters_.set();
        }
    }
}

bool Guard::is_brokered(std::string_view path) const {
    if (!is_within_any(path, policy_->brokered) || is_kernel_path(path)) return false;
    // A private folder inside a brokered tree keeps its own rights.
    const auto is_left_alone = [&](const std::string& folder) {
        return is_within(path, folder) && !contains(policy_->brokered, folder);
    };
    return std::ranges::none_of(policy_->private_folders, is_left_alone);
}

bool Guard::is_private(const Decision& decision) const {
    return decision.hidden_by != nullptr && contains(policy_->private_folders, decision.hidden_by->path);
}

GlobSet::State Guard::glob_state(std::string_view path) const {
    GlobSet::State state = root_state_;
    for (const std::string_view name : split(state.empty() ? "" : path, '/')) {
        state = globs_.step(state, name);
    }
    return state;
}

const GlobRule* Guard::matching_glob(std::string_view path, bool for_reading) const {
    GlobSet::State state = root_state_;
    for (const std::string_view name : split(state.empty() ? "" : path, '/')) {
        state = globs_.step(state, name);
        if (state.empty()) break;
        const std::string_view matched = up_to(path, name);
        for (const size_t tag : globs_.matches(state)) {
            const GlobRule& glob = policy_->globs[tag];
            if (!for_reading && names_writing(glob.access)) return &glob;
            // As for any rule that hides, a more specific allowance wins.
            const auto reopens = [&](const PathRule& allowance) {
                return is_within(path, allowance.path) &&
                       (is_beneath(allowance.path, matched) || (glob.yields && allowance.path == matched));
            };
            if (hides(glob.access) && std::ranges::none_of(policy_->rules.allow(), reopens)) return &glob;
        }
    }
    return nullptr;
}

Ruling Guard::judge_reading(std::string_view path) const {
    const Decision decision = policy_->rules.decide(path);
    if (!decision.read && !is_private(decision)) return not_granted(decision, Reason::reading_unlisted);
    const GlobRule* glob = matching_glob(path, true);
    return glob != nullptr ? denied_by(glob->origin) : Ruling();
}

Ruling Guard::judge_socket(std::string_view path) const {
    Ruling visible = judge_reading(path);
    if (visible.kind == Kind::forbidden || policy_->mode.opens_all_sockets() ||
        is_within_any(path, policy_->sockets)) {
        return visible;
    }
    return {Kind::unlisted, {Reason::socket_unlisted}};
}

bool Guard::takes_harmless_hook(std::string_view path) const {
    const auto stands_against = [&](const PathRule& rule) {
        return is_within(path, rule.path) && names_writing(rule.access) &&
               !rule.origin.is(Origin::protection);
    };
    const PathRule* denial = policy_->rules.decide(path).write_denied_by;
    return policy_->rules.decide(path).read &&
           policy_->rules.decide(denial != nullptr ? parent_of(denial->path) : path).write &&
           std::ranges::none_of(policy_->rules.deny(), stands_against) &&
           matching_glob(path, false) == nullptr;
}

Ruling Guard::judge_without_holding(Operation operation, std::string_view path,
                                    const FileFacts& facts) const {
    if (is_in_private_home(path)) return judge_in_private_home(operation, path, facts);
    const Decision decision = policy_->rules.decide(path);
    if (const PathRule* denial = decision.write_denied_by) {
        Ruling ruling = denied_by(denial->origin);
        if (denial->origin.is(Origin::protection) &&
            std::ranges::count(policy_->found_paths, denial->path, &ProtectedName::pattern) > 0)
            ruling.reason.unheld = policy_->mode.why_unheld();
        return ruling;
    }
    if (const GlobRule* glob = matching_glob(path, false)) return denied_by(glob->origin);
    if (!decision.write && !is_private(decision)) return not_granted(decision, Reason::writing_unlisted);
    if (!policy_->mode.guards()) return {};
    if (path.find(draft_name) != std::string_view::npos) return {Kind::forbidden, {Reason::cordons_draft}};
    if (operation == Operation::probe_mode) {
        if (base_name(path) == "config" && is_git_folder(parent_of(path), facts, false)) {
            return judge_by_names(Operation::set_attributes, path, facts);
        }
        operation = Operation::set_attributes;
    }

    Ruling ruling = judge_way_to_denial(operation, path, facts);
    // Nothing outside ever sees a private folder.
    if (ruling.kind != Kind::allowed || !decision.write) return ruling;
    if (!is_within_any(path, policy_->caches)) ruling = judge_by_names(operation, path, facts);
    if (ruling.kind == Kind::allowed && policy_->mode.holds()) ruling = judge_found_path(operation, path);
    return ruling.kind != Kind::allowed ? ruling : judge_git(operation, path, facts);
}

Ruling Guard::judge_way_to_denial(Operation operation, std::string_view path, const FileFacts& facts) const {
    if (contains(policy_->pinned_links, path)) return {Kind::forbidden, {Reason::link_to_denied}};
    if (operation != Operation::put_link && operation != Operation::put_folder &&
        operation != Operation::take_folder)
        return {};

    const std::vector<PathRule>& denials = policy_->rules.deny();
    for (auto rule = std::ranges::upper_bound(denials, path, TreeOrder(), &PathRule::path);
         rule != denials.end() && is_beneath(rule->path, path); ++rule) {
        Reason reason{Reason::leads_to_denied, {rule->path, rule->origin.text()}};
        if (operation != Operation::take_folder) return refuse_unseen_content(operation, std::move(reason));
        if (facts.exists(rule->path).value_or(true)) return {Kind::forbidden, std::move(reason)};
    }
    if (std::ranges::any_of(policy_->tops, [&](const std::string& top) { return is_within(top, path); })) {
        return {operation == Operation::put_link ? Kind::forbidden : Kind::only_by_copy,
                {Reason::leads_to_top}};
    }
    if (operation != Operation::put_link || root_state_.empty()) return {};
    // Only a name that a glob singles out: `**` leads through every folder, and links must stay possible.
    const GlobSet::State around = glob_state(parent_of(path));
    const GlobSet::State state = globs_.step(around, base_name(path));
    const GlobSet::State for_any_name = globs_.step(around, "/");
    if (state == for_any_name || globs_.tags(state).empty()) return {};
    return {Kind::forbidden,
            {Reason::leads_to_glob, {policy_->globs[globs_.tags(state).back()].origin.text()}}};
}

// Spares most names the table.
bool Guard::may_be_protected(std::string_view name) const {
    const auto lower = [](char letter) {
        return static_cast<uint8_t>(letter >= 'A' && letter <= 'Z' ? letter - 'A' + 'a' : letter);
    };
    return first_letters_[lower(name.front())] || last_letters_[lower(name.back())];
}

Ruling Guard::judge_by_names(Operation operation, std::string_view path, const FileFacts& facts) const {
    const std::string_view exempt = policy_->mode.holds() ? dependency_folder_of(parent_of(path)) : "";
    const std::vector<std::string_view> names = split(exempt.empty() ? path : exempt, '/');
    for (size_t i = 0; i < names.size(); ++i) {
        if (!may_be_protected(names[i])) continue;
        Ruling ruling = judge_name(operation, std::span(names).subspan(i), path, facts);
        if (ruling.kind != Kind::allowed) return ruling;
    }
    return {};
}

// For the first of `names`, which are the last of `path`.
Ruling Guard::judge_name(Operation operation, std::span<const std::string_view> names, std::string_view path,
                         const FileFacts& facts) const {
    // Some file systems ignore case.
    const std::string name = ascii_lower(names.front());
    const std::string_view here = up_to(path, names.front());
    const std::string_view holder = parent_of(here);
    for (const NamePattern& pattern : patterns_.at(name.starts_with('.') ? 1 : 0)) {
        const bool has_second = !pattern.second.empty();
        if (!name.starts_with(pattern.start) || !name.ends_with(pattern.end) ||
            !name_matches(pattern.first, name) || !is_within_any(has_second ? here : holder, policy_->tops)) {
            continue;
        }
        const bool is_whole =
            !has_second || (names.size() > 1 && name_matches(pattern.second, ascii_lower(names[1])));
        const bool is_at_top = contains(policy_->tops, holder) || contains(policy_->tops, here);
        const bool is_free =
            !policy_->mode.holds() && !is_at_top && (takes_away(operation) || facts.is_own(holder));
        if (is_free || (!is_whole && names.size() > 1)) continue;
        if (!is_whole) {
            Ruling ruling = judge_first_part(operation, pattern, here, facts);
            if (ruling.kind == Kind::allowed) continue;
            return ruling;
        }
        const ProtectedName& entry = *pattern.entry;
        return holdable({Reason::protected_name, {entry.pattern, entry.tool}},
                        {std::string(has_second ? up_to(path, names[1]) : here), entry.tool,
                         is_at_top && entry.stays ? Removal::stays : Removal::set_aside, false, has_second});
    }
    return {};
}

// For a path that ends in the first of a pattern's two names.
Ruling Guard::judge_first_part(Operation operation, const NamePattern& pattern, std::string_view path,
                               const FileFacts& facts) const {
    Reason reason{Reason::protected_name, {pattern.entry->pattern, pattern.entry->tool}};
    if (operation == Operation::put_link)
        return holdable(std::move(reason), {std::string(path), pattern.entry->tool});
    // Where changes are held, the gate looks into an arriving folder.
    const bool holds = policy_->mode.holds();
    if (operation == Operation::put_folder && !holds) return {Kind::only_by_copy, std::move(reason)};
    if (operation != Operation::take_folder || facts.is_own(path)) return {};
    if (!contains(pattern.second, '*') && facts.exists(join_path(path, pattern.second)) == false) return {};
    if (!holds) return {Kind::forbidden, std::move(reason)};
    const bool is_at_top = contains(policy_->tops, parent_of(path)) || contains(policy_->tops, path);
    return is_at_top && pattern.entry->stays ? Ruling{Kind::only_by_copy, std::move(reason)} : Ruling();
}

}  // namespace cordon
