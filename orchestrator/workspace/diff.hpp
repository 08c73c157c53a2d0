// A change to one file, as lines that are safe for a terminal. Pure.
#pragma once

#include "orchestrator/workspace/trees.hpp"

namespace cordon {

// Either may be null. A line starts with -, +, @ or a blank as in a unified diff, or with \ for a remark.
std::vector<std::string> describe_difference(const Node* before, const Node* after);

}  // namespace cordon
