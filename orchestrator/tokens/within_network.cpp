// Whether one network policy is within another. In doubt it is not.
#include "orchestrator/tokens/bounds.hpp"

namespace cordon {
namespace {

using Excess = std::optional<std::string>;
using Kind = HostPattern::Kind;

bool covers(const AddressRange& outer, const AddressRange& inner) {
    return outer.bits <= inner.bits && outer.holds(inner.first);
}

bool could_overlap(HostPattern left, HostPattern right) {
    if (left.port != 0 && right.port != 0 && left.port != right.port) return false;
    left.port = right.port = 0;
    return covers(left, right) || covers(right, left) || (left.is_local() && right.kind == Kind::addresses) ||
           (right.is_local() && left.kind == Kind::addresses);
}

// The gate trusts a narrow range further than a wide one: with its class of special addresses, and a single
// address even if it is this host's own.
bool is_trusted_as_far(const AddressRange& outer, const AddressRange& inner) {
    constexpr unsigned narrow = 104;
    if (outer.bits == 128 || inner.bits < narrow) return true;
    const AddressClass kind = classify(inner.first);
    if (kind == AddressClass::ordinary) return inner.bits < 128;
    return outer.bits >= narrow && classify(outer.first) == kind;
}

bool is_same_route(const std::optional<ParentProxy>& one, const std::optional<ParentProxy>& other) {
    return one && other ? one->text() == other->text() && one->login == other->login : !one && !other;
}

// A parent or a proxy of the user's is dialled without asking the host rules.
Excess excess_in_routes(const NetworkPolicy& inner, const NetworkPolicy& outer) {
    if (inner.mode == NetworkMode::none) return std::nullopt;
    const ParentProxies wanted = inner.parents.value_or(ParentProxies());
    const ParentProxies most = outer.parents.value_or(ParentProxies());
    if (!is_same_route(wanted.http, most.http) || !is_same_route(wanted.https, most.https) ||
        wanted.no_proxy != most.no_proxy) {
        return "another parent proxy";
    }
    if (inner.own_http_proxy != outer.own_http_proxy || inner.own_socks_proxy != outer.own_socks_proxy) {
        return R"(another "httpProxyPort" or "socksProxyPort")";
    }
    return std::nullopt;
}

Excess excess_in_hosts(const NetworkPolicy& inner, const NetworkPolicy& outer) {
    if (outer.mode == NetworkMode::unrestricted) return std::nullopt;
    if (inner.mode == NetworkMode::unrestricted) return "an unrestricted network";
    for (const HostRule& rule : inner.allowed) {
        if (!already_allows(outer, rule.pattern)) return concat("the host ", rule.pattern.text());
    }
    for (const HostRule& rule : outer.denied) {
        const auto denies_it = [&](const HostRule& own) { return covers(own.pattern, rule.pattern); };
        if (std::ranges::none_of(inner.denied, denies_it)) return concat("the host ", rule.pattern.text());
    }
    for (const AddressRange& range : outer.denied_addresses) {
        const auto denies_it = [&](const AddressRange& own) { return covers(own, range); };
        if (std::ranges::none_of(inner.denied_addresses, denies_it)) {
            return concat("names that lead to ", range.text());
        }
    }
    return excess_in_routes(inner, outer);
}

Excess excess_in_secrets(const NetworkPolicy& inner, const NetworkPolicy& outer) {
    // The daemon would read these with the owner's rights.
    if (!inner.tls.extra_roots.empty()) return "more certificate files";
    for (const SecretBinding& secret : inner.secrets) {
        if (secret.source != SecretSource::vault) return "secrets from outside the vault";
        const auto is_same = [&](const SecretBinding& lent) {
            return lent.source == secret.source && lent.name == secret.name &&
                   (lent.allows_plain_http || !secret.allows_plain_http);
        };
        if (std::ranges::none_of(outer.secrets, is_same)) return concat("the secret ", quote(secret.name));
        for (const HostPattern& host : secret.hosts) {
            const auto covers_it = [&](const HostPattern& bound) { return covers(bound, host); };
            const auto lends_it = [&](const SecretBinding& lent) {
                return is_same(lent) && std::ranges::any_of(lent.hosts, covers_it);
            };
            if (std::ranges::none_of(outer.secrets, lends_it)) {
                return concat("sending the secret ", quote(secret.name), " to ", host.text());
            }
        }
    }
    return std::nullopt;
}

bool covers(const RequestPattern& outer, const RequestPattern& inner) {
    const bool has_methods = outer.methods.empty() ||
                             (!inner.methods.empty() && std::ranges::includes(outer.methods, inner.methods));
    return has_methods && covers(outer.host, inner.host) && (outer.path.empty() || outer.path == inner.path);
}

bool is_covered(const RequestPattern& pattern, const std::vector<RequestPattern>& by) {
    return std::ranges::any_of(by, [&](const RequestPattern& wider) { return covers(wider, pattern); });
}

Excess excess_in_requests(const RequestRules& inner, const RequestRules& outer) {
    for (const RequestPattern& limited : outer.allowed) {
        bool is_limited = false;
        for (const RequestPattern& own : inner.allowed) {
            is_limited = is_limited || covers(own.host, limited.host);
            if (could_overlap(own.host, limited.host) && !is_covered(own, outer.allowed)) {
                return concat("the requests ", quote(own.text()));
            }
        }
        if (!is_limited) return concat("every request to ", limited.host.text());
    }
    for (const RequestDenial& denial : outer.denied) {
        const auto denies_as_much = [&](const RequestDenial& own) {
            return covers(own.pattern, denial.pattern) &&
                   std::ranges::all_of(own.unless,
                                       [&](const auto& gap) { return is_covered(gap, denial.unless); });
        };
        if (std::ranges::none_of(inner.denied, denies_as_much)) {
            return concat("the requests ", quote(denial.pattern.text()));
        }
    }
    return std::nullopt;
}

Excess excess_in_local(const NetworkPolicy& inner, const NetworkPolicy& outer) {
    for (const uint16_t port : inner.published) {
        if (outer.mode != NetworkMode::unrestricted && !outer.published.contains(port)) {
            return concat("publishing port ", port);
        }
    }
    const std::array<Named<bool>, 5> weakenings{{
        {R"("allowAllUnixSockets")", inner.all_unix_sockets && !outer.all_unix_sockets},
        {R"("allowLocalBinding")", inner.mac.local_binding && !outer.mac.local_binding},
        {R"("allowPty")", inner.mac.terminals && !outer.mac.terminals},
        {R"("allowAppleEvents")", inner.mac.apple_events && !outer.mac.apple_events},
        {R"(more in "allowMachLookup")", !std::ranges::includes(outer.mac.services, inner.mac.services)},
    }};
    const auto* found = std::ranges::find(weakenings, true, &Named<bool>::value);
    return found != weakenings.end() ? Excess(found->name) : std::nullopt;
}

}  // namespace

bool covers(const HostPattern& outer, const HostPattern& inner) {
    if (outer.port != 0 && outer.port != inner.port) return false;
    if (outer.kind == Kind::any) return true;
    if (outer.is_local() || inner.is_local()) return outer.is_local() && inner.is_local();
    if (outer.kind == Kind::addresses)
        return inner.kind == Kind::addresses && covers(outer.range, inner.range);
    if (inner.kind != Kind::name && inner.kind != Kind::subdomains) return false;
    if (outer.kind == inner.kind && outer.name == inner.name) return true;
    return outer.kind == Kind::subdomains && inner.name.ends_with("." + outer.name);
}

bool already_allows(const NetworkPolicy& outer, const HostPattern& host) {
    return outer.mode == NetworkMode::unrestricted ||
           std::ranges::any_of(outer.allowed, [&](const HostRule& rule) {
               return covers(rule.pattern, host) && (host.kind != Kind::addresses || host.is_local() ||
                                                     is_trusted_as_far(rule.pattern.range, host.range));
           });
}

Excess excess_in_network(const NetworkPolicy& inner, const NetworkPolicy& outer) {
    for (const Excess& more :
         {excess_in_hosts(inner, outer), excess_in_secrets(inner, outer),
          excess_in_requests(inner.requests, outer.requests), excess_in_local(inner, outer)}) {
        if (more) return more;
    }
    return std::nullopt;
}

}  // namespace cordon
