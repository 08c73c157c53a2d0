// For commands that ask the daemon one thing.
#pragma once

#include "orchestrator/rpc/handover.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon::cli {

// The daemon is not there, or closed the connection without answering.
class DaemonGone : public Failure {
public:
    using Failure::Failure;
};

// Then all goes through the daemon, which holds it to the token.
inline bool holds_token(const UserContext& caller) {
    return caller.environment.contains("CORDON_TOKEN");
}

// As Handover::record_policy, but a holder gets only as much of the policy as it can know.
PolicySpec record_policy(rpc::Handover& handover);
// That, and the owner's secrets too.
PolicySpec record_policy_and_secrets(rpc::Handover& handover);

Json ask_daemon(const UserContext& caller, std::string method, Json params = Json::object());
bool is_daemon_there(const UserContext& caller);

}  // namespace cordon::cli
