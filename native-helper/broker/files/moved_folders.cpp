#include "native-helper/broker/files/moved_folders.hpp"

#include <poll.h>

#include "proto/base/folders.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

// A folder under its old name and its new, and where the globs stand there.
struct MovingFolder {
    std::array<std::string, 2> paths;
    std::array<GlobSet::State, 2> states;
};

Check check_entries(const Guard& guard, const MovingFolder& folder, std::vector<MovingFolder>& waiting) {
    const GlobSet& globs = guard.globs();
    const Result<std::vector<FolderEntry>> entries = list_folder(folder.paths[0]);
    if (!entries) return error("it cannot be searched for what a glob denies");
    const bool is_alike = folder.states[0] == folder.states[1];
    for (const FolderEntry& entry : *entries) {
        MovingFolder inner;
        for (size_t side = 0; side < 2; ++side) {
            GlobSet::State& state = inner.states.at(side);
            state = side == 1 && is_alike ? inner.states[0] : globs.step(folder.states.at(side), entry.name);
            const bool is_matched = !globs.matches(state).empty();
            if (!is_matched && !entry.is_folder) continue;
            const std::string& path = inner.paths.at(side) = join_path(folder.paths.at(side), entry.name);
            if (const GlobRule* glob = is_matched ? guard.matching_glob(path, false) : nullptr)
                return error("it would move ", path, ": ", glob->origin);
        }
        if (entry.is_folder) waiting.push_back(std::move(inner));
    }
    return {};
}

// A folder takes along whatever a glob denies in it, under its old name or its new.
Check check_content(const Context& context, const std::string& from, const std::string& to) {
    const Guard& guard = context.guard;
    std::vector<MovingFolder> waiting{{{from, to}, {guard.glob_state(from), guard.glob_state(to)}}};
    while (!waiting.empty()) {
        const MovingFolder folder = std::move(waiting.back());
        waiting.pop_back();
        if (!guard.globs().continues(folder.states[0]) && !guard.globs().continues(folder.states[1]))
            continue;
        TRY(give_way_to_orders(context));
        TRY(check_entries(guard, folder, waiting));
    }
    return {};
}

// What is in a git folder has been judged, but a relative remote means another place at a top, and a mirror
// must not become the repository of a folder in which the user works.
Check check_arrival_in_git(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                           const Ruling& ruling) {
    const bool is_git_folder = Guard::is_git_folder(from.path, *context.created, false);
    if (ruling.kind == Kind::if_safe_for_git && ascii_lower(to.name) == ".git") {
        const auto mirrors = [](const GitSetting& each) { return each.is("remote", "mirror"); };
        const bool is_settled =
            is_git_folder && !contains(context.policy->tops, parent_of(to.path)) &&
            std::ranges::none_of(
                parse_git_config(read_git_file(from.path + "/config").or_empty().text).settings, mirrors);
        return is_settled ? Check() : secure_git_folder(context, from.path, to.path);
    }
    const std::optional<std::string_view> name =
        ruling.kind == Kind::if_safe_for_git ? to.name : Guard::name_in_git_folder(to.path, *context.created);
    if (!name || !is_gits_own(concat(*name, "/")) || (is_git_folder && name->starts_with("modules/")))
        return {};
    return check_git_content(context, from.path, *name);
}

}  // namespace

Check give_way_to_orders(const Context& context) {
    pollfd orders{context.channel, POLLIN, 0};
    return ::poll(&orders, 1, 0) > 0 ? Objection(Objection::Kind::undecided) : Check();
}

Check check_moved_folder(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                         const Ruling& ruling) {
    TRY(check_content(context, from.path, to.path));
    const bool is_on_host =
        context.policy->rules.decide(to.path).write || context.guard.is_in_private_home(to.path);
    if (!context.policy->mode.guards() || !is_on_host || context.holding.entry_at(to.path) != nullptr)
        return {};
    return check_arrival_in_git(context, from, to, ruling);
}

}  // namespace cordon::helper::broker
