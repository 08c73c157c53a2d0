#include "native-helper/broker/files/moved_folders.hpp"

#include "native-helper/clock.hpp"
#include "proto/base/folders.hpp"
#include "proto/rules/git/config.hpp"
#include "proto/rules/git/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

using Kind = Ruling::Kind;

// A folder takes along whatever a glob denies in it, under its old name or its new.
Check check_content(const Guard& guard, const std::string& from, const std::string& to, int64_t deadline) {
    if (!guard.has_globs_beneath(from) && !guard.has_globs_beneath(to)) return {};
    const Result<std::vector<FolderEntry>> entries = list_folder(from);
    if (!entries) return error("it cannot be searched for what a glob denies");
    for (const FolderEntry& entry : *entries) {
        // mv then copies it.
        if (nanoseconds_now() > deadline) return Error{{}, EXDEV};
        const std::array paths{join_path(from, entry.name), join_path(to, entry.name)};
        for (const std::string& path : paths) {
            if (const GlobRule* glob = guard.matching_glob(path, false)) {
                return error("it would move ", path, ": ", glob->origin);
            }
        }
        if (entry.is_folder) TRY(check_content(guard, paths[0], paths[1], deadline));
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

Check check_moved_folder(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                         const Ruling& ruling) {
    // The brokers of this tree wait meanwhile.
    constexpr int64_t longest_search_ns = 300'000'000;
    TRY(check_content(context.guard, from.path, to.path, nanoseconds_now() + longest_search_ns));
    const bool is_on_host =
        context.policy->rules.decide(to.path).write || context.guard.is_in_private_home(to.path);
    if (!context.policy->mode.guards() || !is_on_host || context.holding.entry_at(to.path) != nullptr)
        return {};
    return check_arrival_in_git(context, from, to, ruling);
}

}  // namespace cordon::helper::broker
