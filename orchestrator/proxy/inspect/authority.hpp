// One sandbox's certificate authority. Its key exists only in this object.
#pragma once

#include <memory>
#include <span>

#include "orchestrator/policy/network/hosts.hpp"

struct ssl_st;

namespace cordon::proxy {

// In the syntax of OpenSSL's settings; empty if every host is among them.
std::string name_constraints(std::span<const HostPattern> hosts);

class Authority {
public:
    // It can vouch for these hosts and no others. Throws.
    explicit Authority(std::span<const HostPattern> hosts);
    Authority(const Authority&) = delete;
    Authority& operator=(const Authority&) = delete;
    ~Authority();

    // PEM.
    std::string certificate() const;
    // Has the server's side of a session pass for `host`. Throws.
    void vouch_for(const Host& host, ssl_st* session);

private:
    struct State;
    std::unique_ptr<State> state_;
};

}  // namespace cordon::proxy
