// Whether a connection may be made. Pure.
#pragma once

#include <span>

#include "orchestrator/policy/network/network.hpp"

namespace cordon::proxy {

struct Denial {
    std::string rule;
    std::string hint;          // the flag that would allow it, if one can
    bool is_unlisted = false;  // no rule names the host
    std::string process;       // that asked, if it is known
};

// Before any lookup: deny rules, then allow rules.
std::optional<Denial> judge_target(const NetworkPolicy& policy, const Target& target);

// For a lookup, which has no port: whether any port could be reached.
std::optional<Denial> judge_name(const NetworkPolicy& policy, const Host& name);

// For each address that an allowed target leads to. `own` are this host's.
std::optional<Denial> judge_address(const NetworkPolicy& policy, const Target& target, const Address& address,
                                    std::span<const AddressRange> own);

}  // namespace cordon::proxy
