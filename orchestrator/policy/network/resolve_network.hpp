// Settles a policy's network, and refuses or notes what cannot work as written.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Throws if requests that must be read could pass the proxy by on this backend.
void check_inspection_can_hold(const NetworkPolicy& network, BackendKind backend);

// Chooses the proxies' ports and the parent proxies. Throws on settings that contradict each other.
NetworkPolicy resolve_network(NetworkPolicy network, const UserContext& caller);

// Settings that will not do what the user may expect.
std::vector<std::string> network_notices(const NetworkPolicy& network, const UserContext& caller,
                                         const Environment& given);

}  // namespace cordon
