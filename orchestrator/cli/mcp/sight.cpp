#include "orchestrator/cli/mcp/sight.hpp"

#include "proto/rules/paths.hpp"

namespace cordon::cli::mcp {

bool Sight::reaches(std::string_view path) const {
    const auto is_here = [&](const auto& file) { return file.path == path; };
    return policy_->rules.decide(path).read && !guard_.judge_reading(path).denies() &&
           std::ranges::none_of(policy_->substitutes, is_here) &&
           std::ranges::none_of(policy_->broker.shown_instead, is_here);
}

void Sight::keep_visible(std::vector<std::string>& paths, std::string_view workspace) const {
    std::erase_if(paths,
                  [&](const std::string& path) { return !reaches(normal_path(join_path(workspace, path))); });
}

}  // namespace cordon::cli::mcp
