// The private home. No tool outside reads it, so no name is protected there. But it lies on the host, where a
// pointer in a work tree could lead git to it, so git's rules hold.
#include "proto/rules/guard.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

bool Guard::is_in_dot_entry(std::string_view path) const {
    const std::string& home = policy_->private_home;
    return !home.empty() && is_beneath(path, home) && relative_to(path, home).starts_with('.');
}

bool Guard::is_in_private_home(std::string_view path) const {
    return is_in_dot_entry(path) && std::ranges::none_of(policy_->not_private, [&](const std::string& tree) {
               return is_within(path, tree);
           });
}

std::string Guard::as_in_real_home(std::string_view path) const {
    const std::string& home = policy_->private_home;
    if (home.empty() || !is_within(path, home)) return std::string(path);
    return concat(policy_->home, path.substr(home.size()));
}

bool Guard::is_in_cache(std::string_view path) const {
    return is_in_private_home(path) || std::ranges::any_of(policy_->caches, [&](const std::string& cache) {
               return is_within(path, cache);
           });
}

Ruling Guard::judge_reading_in_private_home(std::string_view path) const {
    const GlobRule* glob = matching_glob(as_in_real_home(path), true);
    return glob != nullptr ? Ruling{Ruling::Kind::forbidden, {Reason::denied_by, {glob->origin.text()}}}
                           : Ruling();
}

Ruling Guard::judge_in_private_home(Operation operation, std::string_view path,
                                    const FileFacts& facts) const {
    using Kind = Ruling::Kind;
    if (const GlobRule* glob = matching_glob(as_in_real_home(path), false))
        return {Kind::forbidden, {Reason::denied_by, {glob->origin.text()}}};
    if (path.find(draft_name) != std::string_view::npos) return {Kind::forbidden, {Reason::cordons_draft}};
    // A mount goes along with the folder that it is in.
    if (std::ranges::any_of(policy_->not_private,
                            [&](const std::string& tree) { return is_beneath(tree, path); })) {
        if (operation == Operation::put_link) return {Kind::forbidden, {Reason::leads_to_top}};
        if (operation == Operation::put_folder || operation == Operation::take_folder)
            return {Kind::only_by_copy, {Reason::leads_to_top}};
    }
    if (operation == Operation::probe_mode)
        return base_name(path) == "config" ? Ruling() : judge_git(Operation::set_attributes, path, facts);
    Ruling ruling = judge_git(operation, path, facts);
    // The check of a new git folder would see what is mounted there, and git what lies beneath.
    const auto is_beside = [&](const std::string& tree) { return is_beneath(tree, parent_of(path)); };
    if (ruling.kind == Kind::if_safe_for_git && base_name(path) != ".git" &&
        std::ranges::any_of(policy_->not_private, is_beside))
        return {Kind::forbidden,
                {Reason::content, {"it would make a git folder of one that has a grant in it"}}};
    return ruling;
}

}  // namespace cordon
