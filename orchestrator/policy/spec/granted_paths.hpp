// A tool is granted paths as they were when the user agreed, whatever links have appeared since.
#pragma once

#include "proto/rules/links.hpp"

namespace cordon {

// Whether it is a tool's, and leads somewhere that none of `wanted` names for the same access.
inline bool strays_from_grant(const LocatedRule& located, std::span<const PathRule> wanted) {
    const PathRule& rule = located.rule;
    return rule.origin.is(Origin::tool_grant) &&
           !contains(wanted, PathRule{located.location.path, rule.access, rule.origin});
}

}  // namespace cordon
