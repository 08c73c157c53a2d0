// What the plans of backends with a broker have in common. Pure.
#pragma once

#include "orchestrator/backends/gap.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon {

// For a sandbox without a pid namespace. The last of `broker.reach` is then its rule for /proc.
void share_processes(const Policy& policy, BrokerPolicy& broker, std::vector<Gap>& gaps);

std::vector<Gap> gaps_of_any_broker(const Policy& policy);

// As a supervisor reads them. `broker` may be null.
std::string supervisors_input(const HelperPolicy& helper, const BrokerPolicy* broker);

}  // namespace cordon
