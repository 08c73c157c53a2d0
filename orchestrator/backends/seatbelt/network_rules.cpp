// A profile knows ports, and of hosts only "this one" and "any". So names are left to the proxies.
#include "orchestrator/backends/seatbelt/profile.hpp"

namespace cordon::seatbelt {
namespace {

constexpr std::string_view open_network = R"((allow network-outbound (remote ip "*:*"))
(allow network-bind network-inbound (local ip "*:*"))
(allow network-outbound (literal "/private/var/run/mDNSResponder"))
(allow system-socket (socket-domain AF_ROUTE))
(allow mach-lookup
  (global-name "com.apple.SystemConfiguration.DNSConfiguration")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.dnssd.service")
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.trustd.agent"))
)";

// 0 is every port.
std::string loopback(std::string_view end, uint16_t port) {
    return concat("(", end, R"( ip "localhost:)", port == 0 ? "*" : concat(port), "\")");
}

template <typename Ports>
Writer::Filters loopbacks(std::string_view end, const Ports& ports) {
    Writer::Filters filters;
    for (const uint16_t port : ports) filters.push_back(loopback(end, port));
    return filters;
}

bool names_loopback(const HostPattern& pattern) {
    return std::ranges::any_of(std::array{"localhost", "127.0.0.1", "::1"}, [&](const char* name) {
        const std::optional<Address> address = Address::parse(name);
        return pattern.matches({address ? Host(*address) : Host::parse(name).or_empty(), pattern.port});
    });
}

}  // namespace

void write_network_rules(Writer& writer, const NetworkPolicy& network) {
    writer.comment("The network");
    if (network.mode == NetworkMode::unrestricted) return writer.verbatim(open_network);

    std::set<uint16_t> served = network.published;
    if (network.mac.local_binding) served.insert(0);
    writer.allow("network-bind network-inbound", loopbacks("local", served));

    std::set<uint16_t> reached = served;
    for (const Target& target : network.forwarded()) reached.insert(target.port);
    for (const HostRule& rule : network.allowed) {
        if (rule.pattern.is_local()) reached.insert(rule.pattern.port);
    }
    std::set<uint16_t> denied;
    for (const HostRule& rule : network.denied) {
        if (names_loopback(rule.pattern)) denied.insert(rule.pattern.port);
    }
    for (const Target& target : network.forwarded()) {
        const auto denies_it = [&](const HostRule& rule) { return rule.pattern.matches(target); };
        if (std::ranges::any_of(network.denied, denies_it)) denied.insert(target.port);
    }
    // It would look names up, even where all other sockets are open.
    writer.deny("network-outbound", {R"((literal "/private/var/run/mDNSResponder"))"});
    writer.allow("network-outbound", loopbacks("remote", reached));
    if (!reached.empty()) writer.deny("network-outbound", loopbacks("remote", denied));

    std::set<uint16_t> proxies{network.http_port, network.socks_port};
    proxies.erase(0);
    writer.allow("network-outbound", loopbacks("remote", proxies));
}

}  // namespace cordon::seatbelt
