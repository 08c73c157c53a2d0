// What the proxy of a sandbox with secrets or request rules holds. None of it is ever shown or logged.
#pragma once

#include <functional>

#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/policy/network/credentials.hpp"
#include "orchestrator/proxy/inspect/authority.hpp"
#include "orchestrator/proxy/inspect/masker.hpp"

namespace cordon::proxy {

struct Inspection {
    std::vector<Credential> credentials;
    Masker masker;  // knows them all
    std::unique_ptr<Authority> authority;
    Roots roots;
    Bundles bundles;
    // Before each request that carries a value. If it fails, the request is not sent.
    std::function<Status(const std::string& name, const Target&)> record_use;
    size_t tunnels = 0;  // whose TLS is being ended now
};

struct InspectedPolicy {
    Policy policy;                           // with placeholders and the certificate authority
    std::shared_ptr<Inspection> inspection;  // what stays outside
};

// Origins are verified as `owner` would. It reads files, and throws.
InspectedPolicy prepare_inspection(Policy policy, const UserContext& caller, const UserContext& owner,
                                   const SecretValues& from_vault);

}  // namespace cordon::proxy
