// Which refusals become held changes.
#include "proto/rules/git/files.hpp"
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

Ruling holdable(Reason reason, HeldName name) {
    return {Ruling::Kind::forbidden, std::move(reason), {}, std::move(name)};
}

Ruling Guard::judge(Operation operation, std::string_view path, const FileFacts& facts) const {
    Ruling ruling = judge_without_holding(operation, path, facts);
    if (!ruling.held) return ruling;
    const bool is_possible = can_be_held(ruling, facts);
    if (is_possible) ruling.reason.unheld = policy_->mode.why_unheld();
    if (!is_possible || !policy_->mode.holds()) {
        ruling.held = {};
    } else if (ruling.kind == Ruling::Kind::forbidden) {
        ruling.kind = Ruling::Kind::held;
    }
    return ruling;
}

bool Guard::can_be_held(const Ruling& ruling, const FileFacts& facts) const {
    const std::string& path = ruling.held.path;
    const std::string_view folder = parent_of(path);
    const bool is_in_home = (ruling.held.has_two_parts ? parent_of(folder) : folder) == policy_->home;
    if (is_in_home || !policy_->rules.decide(folder).write) return false;
    // An empty placeholder would make a git folder, or lead git astray.
    const std::string name = ascii_lower(base_name(path));
    if (contains(std::array{"objects", "refs", "head", "commondir", "gitdir"}, name)) return false;
    if (ruling.reason.code != Reason::git_obeys) return true;

    // Settings that are themselves held can name anything. What other rules guard must stay in their sight.
    const bool is_gits =
        name_in_git_folder(path, facts) &&
        (!is_git_folder(folder, facts) || is_gits_own(name + "/") || git_file_named(path) != GitFile::other);
    return !is_gits && !starts_two_part_name(path) && !is_git_folder(path, facts) &&
           facts.exists(join_path(path, ".git")) == false;
}

// What the engine found at the start: the top repositories' hooks and includes, and where links lead.
Ruling Guard::judge_found_path(Operation operation, std::string_view path) const {
    for (const ProtectedName& found : policy_->found_paths) {
        const Reason reason{Reason::denied_by, {Origin(Origin::protection).text()}};
        if (is_within(path, found.pattern))
            return holdable(reason,
                            {found.pattern, found.tool, found.stays ? Removal::stays : Removal::set_aside});
        if (!is_beneath(found.pattern, path)) continue;
        if (operation == Operation::put_link) return holdable(reason, {std::string(path), found.tool});
        if (operation == Operation::put_folder || operation == Operation::take_folder)
            return {Ruling::Kind::only_by_copy, reason};
    }
    return {};
}

bool Guard::starts_two_part_name(std::string_view path) const {
    const std::string name = ascii_lower(base_name(path));
    return std::ranges::any_of(patterns_.at(name.starts_with('.') ? 1 : 0), [&](const NamePattern& pattern) {
        return !pattern.second.empty() && pattern.first == name;
    });
}

std::string_view Guard::dependency_folder_of(std::string_view path) const {
    std::string_view outermost;
    for (; path != "/" && !contains(policy_->tops, path); path = parent_of(path)) {
        if (contains(policy_->dependency_folders, base_name(path))) outermost = path;
    }
    return outermost;
}

bool Guard::is_left_to_git(std::string_view path) const {
    const std::vector<PathRule>& all = policy_->rules.allow();
    const auto grants = [&](bool for_git) {
        return std::ranges::any_of(all, [&](const PathRule& rule) {
            return rule.origin.is(Origin::work_tree) == for_git && names_writing(rule.access) &&
                   is_within(path, rule.path);
        });
    };
    return grants(true) && !grants(false);
}

}  // namespace cordon
