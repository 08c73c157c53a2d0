// Looks up the logins that a policy asks for in the user's tool settings.
#pragma once

#include "orchestrator/policy/network/credentials.hpp"

namespace cordon {

// Adds to the policy's stand-ins. Throws if one of the secret's hosts has no login.
std::vector<Credential> find_logins(const SecretBinding& secret, const UserContext& caller, Policy& policy);

}  // namespace cordon
