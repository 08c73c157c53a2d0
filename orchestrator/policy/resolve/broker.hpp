// Whether a sandbox gets the broker, and what the broker is told.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Sets `broker.guards`, `has_listener` and `broker_lock`. Throws if the policy needs a broker that cannot be
// had.
void choose_guard(const PolicySpec& spec, const UserContext& caller, Policy& policy);

// For once the rules are final.
void brief_broker(const PolicySpec& spec, Policy& policy);

// Has the broker show the copies that hide a secret, where a mount could be lost. For after each change to
// them.
void guard_copies(Policy& policy);

// `scratch` is one more folder of the host's that the sandbox writes.
std::vector<LockRange> lock_ranges_of(const Policy& policy, const std::string& scratch = {});

// The rules that mounts are to enforce. What is protected by name is the broker's alone, as a mount would
// stop even harmless changes.
PathRules rules_for_mounts(const Policy& policy);

}  // namespace cordon
