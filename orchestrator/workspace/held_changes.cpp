#include "orchestrator/workspace/held_changes.hpp"

#include <fcntl.h>

#include <ranges>

#include "proto/rules/git/merge.hpp"

namespace cordon {
namespace {

bool has_content(const Tree& tree, const std::string& key) {
    const auto next = tree.upper_bound(key);
    return next != tree.end() && is_beneath(next->first, key);
}

}  // namespace

bool are_same(const Node* left, const Node* right, bool is_settings) {
    if (left == nullptr || right == nullptr) return left == right;
    if (*left == *right) return true;
    if (!is_settings || left->mode != right->mode || !S_ISREG(left->mode)) return false;
    const std::optional<std::vector<GitSetting>> keys = changed_git_keys(left->bytes, right->bytes);
    return keys && keys->empty();
}

std::vector<std::string> differing_keys(const Tree& before, const Tree& after, bool is_settings) {
    std::vector<std::string> keys;
    for (const auto& [key, node] : std::views::reverse(before)) {
        if (!after.contains(key)) keys.push_back(key);
    }
    for (const auto& [key, node] : after) {
        if (!are_same(find_node(before, key), &node, is_settings)) keys.push_back(key);
    }
    return keys;
}

HeldVersions read_versions(const HeldEntry& entry) {
    Result<Tree> base = read_tree(entry.base());
    Result<Tree> copy = read_tree(entry.copy());
    if (!base || !copy) {
        std::string problem = (base ? copy : base).failure().message;
        return {std::move(base).or_empty(), {}, std::move(problem), {"/"}};
    }
    HeldVersions versions{std::move(*base), std::move(*copy)};
    versions.changes = differing_keys(versions.base, versions.copy, entry.name.is_settings);
    std::erase_if(versions.changes, [&](const std::string& key) {
        return (!versions.base.contains(key) && has_content(versions.copy, key)) ||
               (!versions.copy.contains(key) && has_content(versions.base, key));
    });
    return versions;
}

std::string holder_of(const HeldEntry& entry) {
    const std::string_view parent = parent_of(entry.name.path);
    return std::string(entry.name.has_two_parts ? parent_of(parent) : parent);
}

bool has_lost_its_folder(const HeldEntry& entry) {
    // If it was not the command that took the folder away, the store has the only copy of the user's files.
    if (!entry.went_with_folder && status_of(entry.aside()).st_mode != 0) return false;
    return !try_open_exact(AT_FDCWD, join_path(holder_of(entry), ".")) &&
           (errno == ENOENT || errno == ENOTDIR || errno == ELOOP);
}

}  // namespace cordon
