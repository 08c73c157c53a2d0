#include "orchestrator/engine/network.hpp"

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/server.hpp"
#include "orchestrator/support/random.hpp"

namespace cordon {
namespace {

proxy::Observer observer_for(const std::shared_ptr<Audience>& audience, const Trace& trace,
                             const MoreHosts& more, const std::string& tool) {
    const auto explain = [tool](const std::string& target, const proxy::Denial& denial) {
        Violation violation{DenialKind::network, target, denial.reason, denial.remedy};
        name_missing_grant(violation, tool);
        return concat("denied: connect to ", target, " (", in_words(violation.reason), ")",
                      offer(violation.remedy));
    };
    return {[audience, trace](DenialKind kind, const std::string& target, const proxy::Denial& denial) {
                trace(concat("denied: ", target, " (", in_words(denial.reason), ")"));
                audience->add({kind, target, denial.reason, denial.remedy, 1, denial.process});
            },
            [audience](const std::string& message) { audience->warn(message); },
            trace,
            more.ask,
            more.can_ask,
            more.take_in_saved,
            explain};
}

Task<Result<Fd>> socket_inside(std::weak_ptr<Enclosure> place, int family) {
    const std::shared_ptr<Enclosure> enclosure = place.lock();
    if (!enclosure) co_return Error{"the sandbox is closed", ECONNREFUSED};
    co_return co_await enclosure->make_socket(family, SOCK_STREAM);
}

}  // namespace

Network::Network(asio::io_context& loop, const std::shared_ptr<const Policy>& policy,
                 const std::shared_ptr<Enclosure>& enclosure, const std::shared_ptr<Audience>& audience,
                 const Trace& trace, const MoreHosts& more, std::shared_ptr<proxy::Inspection> inspection)
    : policy_(policy, &policy->network),
      is_brokered_(policy->backend == BackendKind::landlock),
      is_on_host_(policy->backend == BackendKind::seatbelt),
      may_get_hosts_(more.are_possible),
      enclosure_(enclosure),
      server_(std::make_shared<proxy::Server>(
          loop, policy_, observer_for(audience, trace, more, policy->tool), std::move(inspection))) {}

Network::~Network() {
    cut_connections();
}

void Network::cut_connections() {
    server_->close();
}

// Where nothing is allowed, it still explains what was tried.
bool Network::is_needed(const Policy& policy) {
    const NetworkPolicy& network = policy.network;
    return network.mode == NetworkMode::filtered ||
           (network.mode == NetworkMode::none && (policy.broker.mode.guards() || !network.published.empty()));
}

Task<> Network::serve_lookups() {
    if (is_brokered_) co_return server_->resolve_streams({{}, proxy::dns::port});
    Fd socket = or_throw(co_await enclosure_->make_socket(AF_INET, SOCK_DGRAM));
    or_throw(proxy::bind_to(socket.get(), Address::loopback_v4(), proxy::dns::port));
    if (policy_->mode == NetworkMode::filtered || may_get_hosts_) {
        or_throw(proxy::add_loopback_address(socket.get(), Address::v4(sandbox_address)));
    }
    server_->resolve_datagrams(std::move(socket));
}

decltype(BrokerEvents::dial) Network::dialler() const {
    return [server = server_](Fd connection, const Address& address, uint16_t port,
                              const std::string& process, Fd verdicts) {
        server->dial_for(std::move(connection), address, port, process, std::move(verdicts));
    };
}

Task<bool> Network::may_reach(std::string target, bool is_denial) {
    return server_->may_reach(std::move(target), is_denial);
}

// As the owner of the sandbox's user namespace, the engine may bind low ports there too.
Task<std::vector<Fd>> Network::listeners(uint16_t port, bool inside, bool both_families) {
    std::vector<Fd> made;
    for (const Address& address : proxy::loopback_addresses()) {
        if (!address.is_v4() && !both_families) break;
        Result<Fd> socket;
        if (inside) {
            socket = co_await enclosure_->make_socket(proxy::family_of(address), SOCK_STREAM);
        } else {
            socket = proxy::new_socket(proxy::family_of(address));
        }
        const Status listening = socket ? proxy::listen_on(socket->get(), address, port) : socket.failure();
        if (listening) {
            made.push_back(std::move(*socket));
        } else if (address.is_v4() || listening.failure().number == EADDRINUSE) {
            // A machine without IPv6 is no mistake.
            throw Failure(inside ? "in the sandbox, " : "--publish: ", listening.failure().message);
        }
    }
    co_return made;
}

Task<proxy::Door> Network::door(uint16_t port) {
    proxy::Door made{{}, port};
    if (is_brokered_) co_return made;
    std::vector<Fd> sockets = co_await listeners(port, true, false);
    made.socket = std::move(sockets.front());
    co_return made;
}

// Any local process can connect there, so the proxies ask for a password. The user's own are used directly.
void Network::listen_on_host() {
    if (policy_->mode != NetworkMode::filtered) return;
    ProxiesOnHost& proxies = on_host_.emplace(
        ProxiesOnHost{policy_->own_http_proxy, policy_->own_socks_proxy, "cordon:" + random_hex(16)});
    const auto on_free_port = [&](uint16_t& port) {
        Fd socket = or_throw(proxy::new_socket(AF_INET));
        or_throw(proxy::listen_on(socket.get(), Address::loopback_v4(), 0));
        port = or_throw(proxy::port_of(socket.get()));
        return proxy::Door{std::move(socket), port, proxies.login};
    };
    if (proxies.http_port == 0) server_->proxy_http(on_free_port(proxies.http_port));
    if (proxies.socks_port == 0) server_->proxy_socks(on_free_port(proxies.socks_port));
}

Task<> Network::listen() {
    if (is_on_host_) co_return listen_on_host();
    const proxy::SocketSource inside = [place = std::weak_ptr(enclosure_)](int family) {
        return socket_inside(place, family);
    };
    for (const uint16_t port : policy_->published) {
        if (is_brokered_) break;
        std::vector<Fd> sockets = co_await listeners(port, false, true);
        for (Fd& socket : sockets) server_->publish(std::move(socket), port, inside);
    }
    if (policy_->mode != NetworkMode::filtered) co_return;

    co_await forward_local_ports(policy_->forwarded());
    proxy::Door http = co_await door(policy_->http_port);
    proxy::Door socks = co_await door(policy_->socks_port);
    if (policy_->own_http_proxy != 0) {
        server_->forward_to_own_proxy(std::move(http), policy_->own_http_proxy, "HTTP");
    } else {
        server_->proxy_http(std::move(http));
    }
    if (policy_->own_socks_proxy != 0) {
        server_->forward_to_own_proxy(std::move(socks), policy_->own_socks_proxy, "SOCKS");
    } else {
        server_->proxy_socks(std::move(socks));
    }
}

Task<> Network::forward_local_ports(std::vector<Target> wanted) {
    std::vector<std::pair<Target, std::vector<Fd>>> added;
    for (const Target& target : wanted) {
        if (is_brokered_ || is_on_host_ || contains(forwarded_, target)) continue;
        std::vector<Fd> sockets = co_await listeners(target.port, true, true);
        added.emplace_back(target, std::move(sockets));
    }
    for (auto& [target, sockets] : added) {
        for (Fd& socket : sockets) server_->forward_through_gate(std::move(socket), target);
    }
    forwarded_ = std::move(wanted);
}

Task<> Network::set_rules(HostRules hosts) {
    co_await forward_local_ports(hosts.forwarded());
    server_->set_rules(hosts);
}

void Network::set_saved_rules(const std::vector<HostRule>& saved) {
    HostRules hosts = server_->rules();
    std::erase_if(hosts.allowed, [](const HostRule& rule) { return rule.origin.is(Origin::saved); });
    hosts.allowed.insert(hosts.allowed.end(), saved.begin(), saved.end());
    server_->set_rules(hosts);
    std::erase_if(forwarded_,
                  [wanted = hosts.forwarded()](const Target& target) { return !contains(wanted, target); });
}

Task<> Network::forward_ports() {
    std::vector<Target> wanted = server_->rules().forwarded();
    // Each would lead to the other.
    std::erase_if(wanted, [&](const Target& target) { return policy_->published.contains(target.port); });
    return forward_local_ports(std::move(wanted));
}

Task<> Network::drain(std::chrono::seconds limit) {
    return server_->drain(limit);
}

std::vector<Gap> network_gaps(const NetworkPolicy& policy) {
    std::vector<Gap> gaps;
    if (policy.own_http_proxy != 0) {
        gaps.push_back({Gap::own_http_proxy});
    }
    if (policy.own_socks_proxy != 0) {
        gaps.push_back({Gap::own_socks_proxy});
    }
    const auto names_addresses = [](const HostRule& rule) {
        return rule.pattern.kind == HostPattern::Kind::addresses;
    };
    const bool denies_addresses =
        !policy.denied_addresses.empty() || std::ranges::any_of(policy.denied, names_addresses);
    if (policy.mode != NetworkMode::none && policy.parents &&
        (policy.parents->http || policy.parents->https)) {
        gaps.push_back({denies_addresses ? Gap::parent_passes_denied_addresses : Gap::parent_resolves});
    }
    return gaps;
}

}  // namespace cordon
