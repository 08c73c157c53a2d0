// From a path as written to an absolute one.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

// Only what was written can be a wildcard: never the workspace's name, the home folder's or a variable's.
struct ExpandedPath {
    std::string literal;  // the whole path, with wildcards as plain characters
    std::string base;     // the folders before the first wildcard
    std::string pattern;  // the rest, relative to `base`; empty if nothing is left to match
};

// Throws on a variable that is not set, and on syntax that would silently match nothing.
ExpandedPath expand_path(const WrittenRule& rule, const UserContext& caller);

}  // namespace cordon
