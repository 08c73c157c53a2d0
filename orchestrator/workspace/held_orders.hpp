// Carries out a broker's orders in the store. A broker may be subverted, so each path is checked against the
// policy again.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/workspace/held_store.hpp"
#include "proto/wire/holding.hpp"

namespace cordon {

// The answer has no table yet.
holding::Answer carry_out(const holding::Order& order, HeldStore& store, const Policy& policy);

// Whether the sandbox may read what the host has there. `guard` is the policy's.
bool may_be_shown(const std::string& path, const Policy& policy, const Guard& guard);

}  // namespace cordon
