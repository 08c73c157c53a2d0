#include "orchestrator/policy/network/parent_proxy.hpp"

#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/support/failure.hpp"

namespace cordon {
namespace {

// Unlike a host rule, a name here stands for its subdomains too. A malformed entry matches nothing.
bool bypasses(std::string_view entry, const Target& target) {
    if (entry.starts_with("*.")) entry.remove_prefix(1);
    if (entry.starts_with('.')) entry.remove_prefix(1);
    Result<HostPattern> pattern = HostPattern::parse(entry);
    if (!pattern) return false;
    if (pattern->matches(target)) return true;
    if (pattern->kind == HostPattern::Kind::name) pattern->kind = HostPattern::Kind::subdomains;
    return pattern->matches(target);
}

std::optional<ParentProxy> from_variable(const UserContext& caller, std::string_view lower,
                                         std::string_view upper) {
    const std::string_view name = caller.variable(lower) ? lower : upper;
    const std::optional<std::string> url = caller.variable(name);
    if (!url) return std::nullopt;
    const Result<ParentProxy> parent = ParentProxy::parse(*url);
    if (!parent) {
        throw Failure("$", name, " ", parent.failure().message, "; change it, or set network.parentProxy");
    }
    return *parent;
}

}  // namespace

Result<ParentProxy> ParentProxy::parse(std::string_view url) {
    ParentProxy parent;
    url = trim(url);
    const size_t scheme_end =
        url.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789+-.");
    if (scheme_end != std::string_view::npos && url.substr(scheme_end).starts_with("://")) {
        const std::string scheme = ascii_lower(url.substr(0, scheme_end));
        if (scheme != "http" && scheme != "https") {
            return error("has the scheme ", quote(scheme),
                         ", but a parent proxy must be http:// or https://");
        }
        parent.uses_tls = scheme == "https";
        url.remove_prefix(scheme_end + 3);
    }
    if (const size_t at = url.rfind('@'); at != std::string_view::npos) {
        parent.written_login = url.substr(0, at);
        if (at > 0) {
            parent.login =
                concat(without_escapes(parent.written_login), contains(parent.written_login, ':') ? "" : ":");
        }
        url.remove_prefix(at + 1);
    }
    const Result<Target> server = Target::parse(url.substr(0, url.find('/')), parent.uses_tls ? 443 : 80);
    if (!server) return error("does not name a proxy: ", server.failure().message);
    parent.server = *server;
    return parent;
}

ParentProxies ParentProxies::of(const UserContext& caller) {
    return {from_variable(caller, "http_proxy", "HTTP_PROXY"),
            from_variable(caller, "https_proxy", "HTTPS_PROXY"),
            caller.variable("no_proxy").value_or(caller.variable("NO_PROXY").value_or(""))};
}

const ParentProxy* ParentProxies::route(const Target& target, Traffic traffic) const {
    const std::optional<ParentProxy>& chosen = traffic == Traffic::tunnel && https ? https : http;
    if (!chosen || target.host.is_loopback()) return nullptr;
    for (const std::string_view listed : split(no_proxy, ',')) {
        for (const std::string_view entry : split(trim(listed), ' ')) {
            if (bypasses(entry, target)) return nullptr;
        }
    }
    return &*chosen;
}

}  // namespace cordon
