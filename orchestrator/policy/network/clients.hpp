// What clients inside need in order to find the proxies.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon {

// Each names a file of certificates that some client trusts.
inline constexpr std::array<std::string_view, 9> certificate_variables{
    "SSL_CERT_FILE", "CURL_CA_BUNDLE",    "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO",
    "PIP_CERT",      "CARGO_HTTP_CAINFO", "npm_config_cafile",  "AWS_CA_BUNDLE"};

// Whether the helper and substitutes can be put where the command sees them.
bool has_own_files(BackendKind backend);

// Removes the caller's proxy settings and passwords, and points clients at the proxies.
void set_proxy_variables(const Policy& policy, const UserContext& caller, Environment& environment);

// Copies of the system's ssh settings, which ssh would otherwise refuse, with a way to the proxy added.
std::vector<Substitute> ssh_settings(const NetworkPolicy& network, BackendKind backend);

// Copies of the resolver's settings that send every lookup of an allowed name to the sandbox's own.
std::vector<Substitute> resolver_settings(const NetworkPolicy& network, BackendKind backend);

// Denials for the system's settings files that spell out a parent proxy's login.
std::vector<PathRule> files_with_proxy_logins(const NetworkPolicy& network, const UserContext& caller);

// The certificate bundles that the caller's variables name, and the resolver's settings where needed.
std::vector<PathRule> network_files(const NetworkPolicy& network, const UserContext& caller);

}  // namespace cordon
