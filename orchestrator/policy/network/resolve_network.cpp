#include "orchestrator/policy/network/resolve_network.hpp"

#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/spec/granted_paths.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/shell_word.hpp"

namespace cordon {
namespace {

// Above the ephemeral range and far from what dev servers use. The same in every run, so that build
// tools which key their caches on the environment keep them.
constexpr uint16_t first_proxy_port = 61080;

bool overlap(const HostPattern& one, const HostPattern& other) {
    using Kind = HostPattern::Kind;
    const auto reaches_into = [](const HostPattern& from, const HostPattern& to) {
        if (from.kind == Kind::any) return false;
        const Result<Host> sample =
            from.kind == Kind::addresses
                ? Host(from.range.first)
                : Host::parse((from.kind == Kind::subdomains ? "a." : "") + from.name);
        return sample && to.matches({*sample, from.port != 0 ? from.port : to.port});
    };
    return reaches_into(one, other) || reaches_into(other, one);
}

bool may_reach(const HostPattern& host, const NetworkPolicy& network) {
    return network.can_grow || std::ranges::any_of(network.allowed, [&](const HostRule& rule) {
               return overlap(host, rule.pattern);
           });
}

bool can_be_sent(const SecretBinding& secret, const NetworkPolicy& network) {
    return network.can_grow || std::ranges::any_of(secret.hosts, [&](const HostPattern& host) {
               return may_reach(host, network);
           });
}

void check_logins(const SecretBinding& logins, const NetworkPolicy& network) {
    for (const HostPattern& host : logins.hosts) {
        if (may_reach(host, network)) continue;
        throw Failure(logins.origin, ": the login for ", host.text(),
                      " can go nowhere, as that host is not allowed; add --allow-host ",
                      shell_word(host.text()));
    }
}

void resolve_inspection(NetworkPolicy& network, const UserContext& caller) {
    if (network.mode == NetworkMode::unrestricted) {
        throw Failure(
            R"(secrets and request rules need the proxy, which "network": "unrestricted" goes without; )"
            "allow the hosts by name");
    }
    if (network.own_http_proxy != 0 || network.own_socks_proxy != 0) {
        throw Failure(
            "secrets and request rules need cordon's proxies, which httpProxyPort and socksProxyPort "
            "replace; use parentProxy");
    }
    for (SecretBinding& secret : network.secrets) {
        if (secret.source == SecretSource::settings) check_logins(secret, network);
        if (secret.source != SecretSource::file) continue;
        const ExpandedPath path = expand_path({secret.name, Access::read, secret.origin}, caller);
        if (!path.pattern.empty() && !exists(path.literal)) {
            throw Failure(secret.origin, ": ", quote(secret.name), " is a glob; name each file to be masked");
        }
        secret.name = locate(path.literal).path;
    }
}

void resolve_extra_roots(TlsSettings& tls, const UserContext& caller) {
    for (std::string& path : tls.extra_roots) {
        if (caller.holds_token) throw Failure("extraCaCertPaths would read files, which this caller may not");
        path = expand_path({path, Access::read, {Origin::internal, "extraCaCertPaths"}}, caller).literal;
    }
}

}  // namespace

void check_inspection_can_hold(const NetworkPolicy& network, BackendKind backend) {
    if (backend != BackendKind::seatbelt) return;
    for (const HostPattern& host : inspected_hosts(network)) {
        for (const HostRule& rule : network.allowed) {
            const auto is_like = [&](const char* local) {
                return overlap(rule.pattern, HostPattern::parse(local).value());
            };
            if (!overlap(host, rule.pattern) || !(is_like("localhost") || is_like("*.localhost"))) continue;
            throw BadPolicy("under Seatbelt a command reaches ", rule.pattern.text(),
                            " without the proxy, so no secret or request rule can apply to it");
        }
    }
}

NetworkPolicy resolve_network(NetworkPolicy network, const UserContext& caller) {
    if (network.reads_requests()) resolve_inspection(network, caller);
    resolve_extra_roots(network.tls, caller);
    if (network.mode == NetworkMode::unrestricted &&
        !(network.denied.empty() && network.denied_addresses.empty())) {
        throw Failure(
            R"("network": "unrestricted" cannot enforce the denied hosts that the policy inherits)");
    }
    std::set<uint16_t> taken;
    for (const Target& target : network.forwarded()) taken.insert(target.port);
    for (const uint16_t port : network.published) {
        if (taken.insert(port).second) continue;
        throw Failure("port ", port,
                      " cannot be both published and allowed on localhost: each would lead to the other");
    }
    if (network.can_grow && network.mode == NetworkMode::none) network.mode = NetworkMode::filtered;
    if (network.mode != NetworkMode::filtered) return network;
    uint16_t port = first_proxy_port;
    for (uint16_t* chosen : {&network.http_port, &network.socks_port}) {
        while (taken.contains(port)) ++port;
        *chosen = port++;
    }
    if (!network.parents && (!network.allowed.empty() || network.can_grow)) {
        network.parents = ParentProxies::of(caller);
    }
    return network;
}

std::vector<std::string> network_notices(const NetworkPolicy& network, const UserContext& caller,
                                         const Environment& given) {
    std::vector<std::string> notices;
    for (const SecretBinding& secret : network.secrets) {
        if (can_be_sent(secret, network)) continue;
        notices.push_back(concat(secret.origin, ": the secret ", quote(secret.name),
                                 " can go nowhere, as none of its hosts is allowed; ",
                                 secret.origin.is(Origin::tool_grant) ? "its manifest needs net:https for one"
                                                                      : "use --allow-host"));
    }
    if (network.mode != NetworkMode::unrestricted) return notices;
    if (!network.allowed.empty()) {
        notices.emplace_back("the network is unrestricted, so allowing a host limits nothing");
    }
    for (const char* name : {"http_proxy", "HTTP_PROXY", "https_proxy", "HTTPS_PROXY"}) {
        if (!contains(caller.variable(name).value_or(""), '@') || given.contains(name)) continue;
        notices.push_back(concat("$", name, " holds a login and is withheld; pass it with --env ", name));
    }
    return notices;
}

}  // namespace cordon
