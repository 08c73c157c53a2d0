#include "orchestrator/policy/resolve/suspect_places.hpp"

#include "orchestrator/policy/resolve/discover/discover.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

PathRules writable_under(const PolicySpec& spec, const UserContext& caller) {
    std::vector<PathRule> rules =
        spec.discover_within ? spec.discover_within->allow() : std::vector<PathRule>();
    for (const WrittenRule& rule : spec.allow) {
        if (!names_writing(rule.access)) continue;
        const ExpandedPath path = expand_path(rule, caller);
        rules.push_back(
            {locate(path.pattern.empty() ? path.literal : path.base).path, rule.access, rule.origin});
    }
    if (const std::string caches = workspace_caches(caller); !caches.empty())
        rules.push_back({locate(caches).path, Access::readwrite, Origin::cache});
    return {std::move(rules), {}};
}

}  // namespace

SuspectPlaces::SuspectPlaces(const PolicySpec& spec, const UserContext& caller)
    : project_(find_project(caller.workspace, caller.home.empty() ? "" : locate(caller.home).path)),
      writable_(writable_under(spec, caller)),
      home_(caller.home.empty() ? "" : locate(caller.home).path),
      caches_(workspace_caches(caller)) {}

bool SuspectPlaces::hold(const Location& location) const {
    // Such as the virtual environment of the project that the user has just left.
    const auto is_in_a_workspace = [&](std::string_view path) {
        for (path = parent_of(path); path != "/" && !is_within(home_, path); path = parent_of(path)) {
            if (has_been_a_workspace(std::string(path), caches_)) return true;
        }
        return false;
    };
    return tool_settings::could_be_planted(location, writable_, project_) ||
           is_in_a_workspace(location.path) ||
           std::ranges::any_of(location.links, is_in_a_workspace, &Link::path);
}

}  // namespace cordon
