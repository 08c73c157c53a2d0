// Resolved rules as the broker is sent them, and as tokens store them. So the form must stay readable.
#pragma once

#include "proto/wire/broker_policy.hpp"

namespace cordon {

Json rules_json(const std::vector<PathRule>& rules);
Json globs_json(const std::vector<GlobRule>& globs);
std::vector<PathRule> read_resolved_rules(const Field& list);
std::vector<GlobRule> read_resolved_globs(const Field& list);

}  // namespace cordon
