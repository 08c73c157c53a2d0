// Whether a new version of a repository's settings can make git run or read anything that the old could not.
#pragma once

#include "proto/broker_policy.hpp"

namespace cordon {

inline constexpr size_t git_settings_limit = size_t{1} << 20U;

// The error names the first key that may not change.
Status check_git_settings(std::string_view before, std::string_view after, const BrokerPolicy& policy);

// git gives each submodule a core.worktree, and does as well without. With one, a checkout from outside would
// write wherever it had been made to lead.
std::string without_new_work_tree(std::string_view before, std::string after);

}  // namespace cordon
