// The repositories in a sandbox's writable trees, and the paths that their settings name.
#pragma once

#include "proto/rules/guard.hpp"

namespace cordon {

struct Repository {
    std::string folder;  // that holds its settings
    std::string tree;    // where its hooks start; empty for a submodule, whose settings say
    bool is_top = false;
};

// The one whose work tree or bare folder `folder` is.
std::optional<Repository> repository_at(std::string_view folder, const BrokerPolicy& policy);

// Those at the tops, all their submodules, and the nested ones that `search` takes in.
std::vector<Repository> find_repositories(const BrokerPolicy& policy, Search search);

// Whether the near search goes down that far.
bool is_nearby(std::string_view folder, const BrokerPolicy& policy);

// False if not all of its settings could be read.
bool add_targets(const Repository& repository, const BrokerPolicy& policy, GitTargets& targets);

// Where a file such as .git or gitdir points; empty if it cannot be read.
std::string pointed_at_by(const std::string& file);

}  // namespace cordon
