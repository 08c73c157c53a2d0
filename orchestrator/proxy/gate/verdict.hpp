// Whether a connection may be made. Pure.
#pragma once

#include <span>

#include "orchestrator/policy/network/network.hpp"
#include "orchestrator/policy/remedy.hpp"
#include "proto/rules/reason.hpp"

namespace cordon::proxy {

struct Denial {
    Reason reason;
    Remedy remedy;
    std::string process;  // that asked, if it is known

    bool is_unlisted() const { return reason.code == Reason::host_unlisted; }
};

// For what the proxy has found in a request or an answer.
inline Denial bad_traffic(std::string finding, std::string process, Remedy remedy = {}) {
    return {{Reason::traffic, {std::move(finding)}}, std::move(remedy), std::move(process)};
}

// Before any lookup: deny rules, then allow rules.
std::optional<Denial> judge_target(const HostRules& rules, const Target& target);

// For a lookup, which has no port: whether any port could be reached.
std::optional<Denial> judge_name(const HostRules& rules, const Host& name);

// For each address that an allowed target leads to. `own` are this host's.
std::optional<Denial> judge_address(const HostRules& rules, const Target& target, const Address& address,
                                    std::span<const AddressRange> own);

}  // namespace cordon::proxy
