// A resolved policy, written out again.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// In the native format, so it can be read back. Inherited variables appear by name only.
Json to_json(const Policy& policy, const PolicySpec& spec, const Caller& caller);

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
