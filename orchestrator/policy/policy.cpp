#include "orchestrator/policy/policy.hpp"

#include "orchestrator/policy/resolve/files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {

std::string find_project(const std::string& workspace, const std::string& home) {
    std::string project;
    for (std::string tree = workspace; tree != "/" && !is_within(home, tree); tree = parent_of(tree)) {
        if (tree == workspace || exists(join_path(tree, ".git"))) project = tree;
    }
    return project;
}

bool Policy::could_be_planted(std::string_view path) const {
    return is_within(path, project) || rules.decide(path).write;
}

bool Policy::is_at_commands_mercy(const Location& location) const {
    const auto can_be_replaced = [&](const Link& link) {
        return rules.decide(link.path).write && !fixed_links.contains(link.path);
    };
    return rules.decide(location.path).write || std::ranges::any_of(location.links, can_be_replaced);
}

}  // namespace cordon
