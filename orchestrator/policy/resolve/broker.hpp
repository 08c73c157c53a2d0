// Whether a sandbox gets the broker, and what the broker is told.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct GuardChoice {
    BrokerMode::Role role = BrokerMode::Role::absent;
    std::string lock;     // as Policy::broker_lock
    std::string why_not;  // if the broker does not guard

    bool guards() const { return role == BrokerMode::Role::guards; }
};

// Throws if the policy needs a broker that cannot be had.
GuardChoice choose_guard(const PolicySpec& spec, BackendKind backend, const UserContext& caller);

// `broker` has what the stages found for it, and gets all that follows from `policy`.
BrokerPolicy broker_policy_for(const PolicySpec& spec, const Policy& policy, BrokerPolicy broker);

// Has the broker show the policy's copies that hide a secret, where a mount could be lost.
BrokerPolicy showing_copies(BrokerPolicy broker, const Policy& policy);

// `scratch` is one more folder of the host's that the sandbox writes.
std::vector<LockRange> lock_ranges_of(const BrokerPolicy& broker, const Policy& policy,
                                      const std::string& scratch = {});

// The rules that mounts are to enforce. What is protected by name is the broker's alone, as a mount would
// stop even harmless changes.
PathRules rules_for_mounts(const Policy& policy);

}  // namespace cordon
