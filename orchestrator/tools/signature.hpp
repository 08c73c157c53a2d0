// Ed25519 over a manifest's canonical form, less its "signature". Both throw on a mistake.
#pragma once

#include "orchestrator/vault/crypto.hpp"
#include "proto/json/value.hpp"

namespace cordon {

// Replaces any "publicKey" and "signature".
Json signed_with(const Sensitive& private_key, Json manifest);

// The signer's public key in hex; empty if there is no signature. `name` is for messages.
std::string verified_signer(const Json& manifest, const std::string& name);

}  // namespace cordon
