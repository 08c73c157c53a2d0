// Holds what a token's holder asks for to the token's bounds.
#pragma once

#include "orchestrator/tokens/bounds.hpp"

namespace cordon {

// As a holder's policy: all that its token allows.
inline constexpr std::string_view whole_token = "token";

// Safe on any thread. Refusals are BadPolicy.
class Ceiling {
public:
    // Every holder may pass `token_socket` on, since it is of no use without a token.
    Ceiling(Bounds bounds, std::string token_socket)
        : bounds_(std::move(bounds)), token_socket_(std::move(token_socket)) {}

    // The policy that `whole_token` names.
    PolicySpec whole() const;

    // Adds the token's denials and limits, so that a holder need not repeat them.
    PolicySpec impose_on(PolicySpec spec) const;
    // For a holder a group means the hosts that it meant when the token was made, or else its public ones.
    void expand_groups(NetworkPolicy& network) const;
    void impose_denied_hosts_on(NetworkPolicy& network) const;

    // For a policy that was resolved from what `impose_on` returned: first this, and then `admit`, which
    // returns what was judged.
    Policy with_links_fixed(Policy policy) const;
    Bounds admit(const Policy& policy, const PolicySpec& spec, const UserContext& caller) const;
    void admit(const NetworkPolicy& network) const;
    bool allows(const HostPattern& host) const { return already_allows(bounds_.spec.network, host); }

    // Without the folders on PATH in which the holder could put a program that cordon would run unconfined.
    UserContext distrust_path_of(UserContext caller) const;

private:
    void impose_denials_on(PolicySpec& spec) const;
    void impose_network_on(NetworkPolicy& network) const;
    void refuse_trees_that_git_obeys(const Policy& policy, const PolicySpec& spec,
                                     const UserContext& caller) const;

    Bounds bounds_;
    std::string token_socket_;
};

}  // namespace cordon
