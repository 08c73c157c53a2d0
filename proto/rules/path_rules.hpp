// What may be done to a path. The order in which rules were given never matters.
#pragma once

#include <bitset>
#include <span>
#include <string>
#include <vector>

#include "proto/rules/access.hpp"
#include "proto/rules/origin.hpp"

namespace cordon {

struct PathRule {
    std::string path;
    Access access = Access::read;
    Origin origin;

    bool operator==(const PathRule&) const = default;
};

struct Decision {
    bool read = false;
    bool write = false;
    bool execute = false;
    const PathRule* hidden_by = nullptr;
    const PathRule* write_denied_by = nullptr;
};

class PathRules {
public:
    static constexpr size_t fingerprints = 1024;

    PathRules() = default;
    // All paths are canonical.
    PathRules(std::vector<PathRule> allow, std::vector<PathRule> deny);

    // Allowances add up. A denial that hides cancels those at its own path and above, and leaves
    // those beneath it. A write denial cancels writing everywhere beneath it.
    Decision decide(std::string_view path) const;

    bool allows_beneath(std::string_view folder) const;

    // Both in TreeOrder.
    const std::vector<PathRule>& allow() const { return allow_; }
    const std::vector<PathRule>& deny() const { return deny_; }

private:
    std::vector<PathRule> allow_;
    std::vector<PathRule> deny_;
    std::bitset<fingerprints> maybe_ruled_;  // spares the search for most of a path's ancestors
};

}  // namespace cordon
