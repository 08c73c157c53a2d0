// Who is asking. The front ends fill this in, and the engine knows nothing else about them.
#pragma once

#include <functional>

#include "orchestrator/policy/policy.hpp"

namespace cordon {

struct Requester {
    // Whose folder and variables a policy is resolved for. A token's holder chooses little of it.
    UserContext user;
    // Whose audit log and vault are used.
    UserContext owner;
    // For the audit log: the front end, the process and the token.
    Json description;
    // Only for a token's holder. It is given each resolved policy, on any thread, before anything is set up
    // or unlocked for it. It returns that policy or a narrower one, and throws to refuse it.
    std::function<Policy(Policy)> hold_to_token;

    bool holds_token() const { return user.holds_token; }
};

}  // namespace cordon
