// The proxy that cordon's own connections go through, and when they do.
#pragma once

#include "orchestrator/policy/network/hosts.hpp"
#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon {

struct ParentProxy {
    Target server;
    bool uses_tls = false;
    std::string login;          // USER:PASSWORD, decoded; empty without one
    std::string written_login;  // as it stood in the URL

    // Its messages never repeat the URL, which may hold a password.
    static Result<ParentProxy> parse(std::string_view url);
    // Without the login.
    std::string text() const { return concat(uses_tls ? "https://" : "http://", server.text()); }
};

enum class Traffic : uint8_t { plain_http, tunnel };

struct ParentProxies {
    std::optional<ParentProxy> http;
    std::optional<ParentProxy> https;
    std::string no_proxy;

    // From http_proxy, https_proxy and no_proxy, or else their capitals. Throws on a bad URL.
    static ParentProxies of(const UserContext& caller);

    // Null for a direct connection. This picks a route and never grants access.
    const ParentProxy* route(const Target& target, Traffic traffic) const;
};

}  // namespace cordon
