// A tool is granted paths as they were when the user agreed, whatever links have appeared since.
#pragma once

#include "proto/rules/links.hpp"

namespace cordon {

// How the origin of such a path's rule starts.
inline constexpr std::string_view tool_origin = "granted to ";

// Whether it is a tool's, and leads somewhere that none of `wanted` names for the same access.
inline bool strays_from_grant(const LocatedRule& located, std::span<const PathRule> wanted) {
    const PathRule& rule = located.rule;
    return rule.origin.starts_with(tool_origin) &&
           !contains(wanted, PathRule{located.location.path, rule.access, rule.origin});
}

}  // namespace cordon
