// A resolved policy as sandbox-helper takes it.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct HelperForm {
    HelperPolicy policy;
    std::string warning;  // what `cordon run` would add
};

// For sandbox-helper on its own. Throws if a written rule would be lost.
HelperForm helper_form(const Policy& policy, const PolicySpec& spec);

// /proc, the standard and granted devices, and the private folders.
std::vector<PathRule> provided_allowances(const Policy& policy);

Sockets sockets_for(const NetworkPolicy& network, bool in_own_network_namespace);

}  // namespace cordon
