// Finds what many globs match, listing each folder once.
#pragma once

#include <span>

#include "orchestrator/policy/spec/deadline.hpp"
#include "proto/rules/links.hpp"

namespace cordon {

struct Glob {
    std::string base;  // canonical
    std::string pattern;
};

struct GlobMatch {
    size_t glob;       // its index
    std::string path;  // may be a link
};

// Whether it matches `path` or a folder above it.
bool covers(const Glob& glob, std::string_view path);

struct WalkOptions {
    // For denials. Links to folders are followed, and a folder that cannot be listed counts as a match,
    // since the command could make it listable.
    bool err_towards_matching = false;
    // If given, what the command cannot see is not searched.
    const PathRules* visible = nullptr;
    StartDeadline deadline;
};

// A glob that matches a folder is not reported again beneath it, short of an allowance there.
std::vector<GlobMatch> walk(std::span<const Glob> globs, const WalkOptions& options);

}  // namespace cordon
