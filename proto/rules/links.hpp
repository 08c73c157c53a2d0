// From a path as it was written to the file that it names, remembering the links on the way.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "proto/rules/path_rules.hpp"

namespace cordon {

struct Link {
    std::string path;  // canonical but for its last name
    std::string target;

    bool operator==(const Link&) const = default;
};

enum class FileKind : uint8_t { missing, folder, file, device };

struct Location {
    std::string path;  // canonical; beyond what exists, by the text alone
    FileKind kind = FileKind::missing;
    std::vector<Link> links;
    std::string obstacle;  // a folder that could not be searched, so what is beneath it is unknown
    size_t names = 0;      // its number of hard links
};

// Never fails: a dangling or looping link, like any path that cannot be reached, is missing.
Location locate(std::string_view absolute_path);

struct LocatedRule {
    PathRule rule;  // its path as written
    Location location;
    std::string untrusted_link;  // the first link on the way that a command could have made
};

// Locates allowances, and marks those that pass through a link inside a tree that they make writable.
// Such a rule must grant nothing: whoever made the link would choose what is granted.
std::vector<LocatedRule> locate_allowances(std::span<const PathRule> rules);

}  // namespace cordon
