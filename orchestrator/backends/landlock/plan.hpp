// From a Policy to what the supervisor and its brokers enforce with no namespace at all.
#pragma once

#include "orchestrator/backends/gap.hpp"
#include "orchestrator/policy/policy.hpp"

namespace cordon::landlock_backend {

struct Plan {
    HelperPolicy helper;  // the command's own rights: to run programs and use devices
    BrokerPolicy broker;
    std::string temporary_folder;  // in place of a private /tmp; empty if the policy has none
    std::string runtime_folder, hosts_runtime_folder;  // the first in place of the second
    std::vector<Gap> gaps;
};

// `scratch` is a canonical path that does not exist yet. It lists the folders around hidden ones.
Plan make_plan(const Policy& policy, const std::string& scratch);

// Points the command's variables at the folders that stand in for private mounts.
void adapt_environment(const Plan& plan, Environment& environment);

std::vector<std::string> describe(const Plan& plan);

}  // namespace cordon::landlock_backend
