// Makes a workspace's private home ready for one sandbox.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "proto/base/fd.hpp"

namespace cordon::home {

struct Prepared {
    Policy policy;  // with the home in it
    Fd in_use;      // to be kept for as long as the sandbox lives
};

// `token` is the id of a holder's, or empty. It blocks, and throws on trouble.
Prepared prepare(Policy policy, const UserContext& owner, const std::string& token);

}  // namespace cordon::home
