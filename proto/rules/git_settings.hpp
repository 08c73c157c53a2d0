// Whether a new version of a repository's settings can make git run or read anything that the old could not.
#pragma once

#include "proto/broker_policy.hpp"

namespace cordon {

// The error names the first key that may not change. `folder` is the git folder.
Status check_git_settings(std::string_view before, std::string_view after, std::string_view folder,
                          const BrokerPolicy& policy);

}  // namespace cordon
