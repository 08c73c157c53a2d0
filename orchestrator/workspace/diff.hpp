// A change to one file, as lines that are safe for a terminal. Pure.
#pragma once

#include "orchestrator/workspace/trees.hpp"

namespace cordon {

// Those of a unified diff.
std::vector<std::string> hunks_between(std::string_view before, std::string_view after);

// Either may be null. A line starts with -, +, @ or a blank as in a unified diff, or with \ for a remark.
std::vector<std::string> describe_difference(const Node* before, const Node* after);

}  // namespace cordon
