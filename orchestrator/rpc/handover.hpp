// The `cli` parameter: all that the daemon needs in order to act exactly as cordon would by itself.
//
// The policy travels as the flags and files that it came from, and is built again by the same code, so no
// part of it can be lost on the way.
#pragma once

#include "orchestrator/policy/spec/flags.hpp"
#include "proto/wire/control.hpp"

namespace cordon::rpc {

struct Handover {
    PolicyOptions policy;
    PolicyFiles files;
    // In place of the built policy's own, which may name descriptors of cordon's.
    std::vector<std::string> protected_files, secret_files;
    SecretValues secrets;  // since only cordon can ask for a passphrase
    UserContext caller;
    control::Request request;
    bool debug = false;
    bool quiet = false;
    // As in the engine's Order.
    bool names_withheld = true;
    std::string only_step;

    // Builds the policy here, and notes what it was made from.
    PolicySpec record_policy();
    void note_files_of(const PolicySpec& spec);
    PolicySpec replay_policy(const UserContext& as) const;
};

Json to_json(const Handover& handover);
Handover read_handover(const Field& field);

}  // namespace cordon::rpc
