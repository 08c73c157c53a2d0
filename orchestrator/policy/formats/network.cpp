#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/network/group_table.hpp"

namespace cordon {
namespace {

uint16_t read_port(const Field& field) {
    return static_cast<uint16_t>(field.integer(1, UINT16_MAX));
}

void reject_host(const Field& field, const Error& cause) {
    field.reject(concat("is not a host rule: ", cause.message));
}

void read_hosts(const Field& list, decltype(add_allowed_host) add, NetworkPolicy& network) {
    for (const Field& entry : list.elements()) {
        const Status added = add(network, entry.text(), origin_of(entry));
        if (!added) return reject_host(entry, added.failure());
    }
}

// Of what `cordon policy show` prints, only the groups count when it is read back. A token lends those by
// name.
void read_origins(const Field& field, NetworkPolicy& network) {
    field.only({"allowedDomains", "deniedDomains"});
    for (const Field& entry : field["allowedDomains"].elements()) {
        if (!entry["group"]) continue;
        for (HostRule& rule : network.allowed) {
            if (rule.pattern.text() == entry["host"].text()) rule.group = entry["group"].text();
        }
    }
}

void read_denied_hosts(const Field& field, NetworkPolicy& network) {
    read_hosts(field["deniedDomains"], add_denied_host, network);
    for (const Field& reason : field["deniedDomainReasons"].members()) {
        if (is_group(reason.key())) {
            if (const Status known = check_group(reason.key()); !known)
                return reject_host(reason, known.failure());
            for (HostRule& rule : network.denied_groups) {
                if (rule.group == reason.key()) rule.reason = reason.text();
            }
            continue;
        }
        const Result<HostPattern> pattern = HostPattern::parse(reason.key());
        if (!pattern) return reject_host(reason, pattern.failure());
        for (HostRule& rule : network.denied) {
            if (rule.pattern.text() == pattern->text()) rule.reason = reason.text();
        }
    }
    for (const Field& entry : field["deniedResolvedAddresses"].elements()) {
        const std::optional<AddressRange> range = AddressRange::parse(entry.text());
        if (!range) return entry.reject("is not an address or a range such as 10.0.0.0/8");
        network.denied_addresses.push_back(*range);
    }
}

void read_parent(const Field& field, std::optional<ParentProxy>& parent) {
    if (!field) return;
    const std::string url = field.text();
    const Result<ParentProxy> parsed = ParentProxy::parse(url);
    if (!url.empty() && !parsed) field.reject(parsed.failure().message);
    parent = parsed ? std::optional(*parsed) : std::nullopt;
}

void read_parents(const Field& field, NetworkPolicy& network) {
    if (!field) return;
    field.only({"http", "https", "noProxy"});
    ParentProxies& parents = network.parents ? *network.parents : network.parents.emplace();
    read_parent(field["http"], parents.http);
    read_parent(field["https"], parents.https);
    if (const Field bypass = field["noProxy"]) {
        parents.no_proxy = bypass.is(Json::Kind::array) ? join(bypass.texts(), ",") : bypass.text();
    }
}

void read_mac_settings(const Field& field, MacSettings& mac) {
    if (const Field binding = field["allowLocalBinding"]) mac.local_binding = binding.boolean();
    for (const Field& entry : field["allowMachLookup"].elements()) {
        const std::string name = entry.text();
        if (name.empty() || name.find('*') < name.size() - 1 || contains(name, '\0')) {
            return entry.reject("is not the name of a Mach service, or the start of one and a *");
        }
        mac.services.insert(name);
    }
}

void read_shared_keys(const Field& field, PolicySpec& spec) {
    NetworkPolicy& network = spec.network;
    read_hosts(field["allowedDomains"], add_allowed_host, network);
    read_denied_hosts(field, network);
    read_mac_settings(field, network.mac);
    read_parents(field["parentProxy"], network);
    read_tls_settings(field["tlsTerminate"], network.tls);
    if (const Field port = field["httpProxyPort"]) network.own_http_proxy = read_port(port);
    if (const Field port = field["socksProxyPort"]) network.own_socks_proxy = read_port(port);
    if (const Field all = field["allowAllUnixSockets"]) network.all_unix_sockets = all.boolean();
    for (const Field& entry : field["allowUnixSockets"].elements()) {
        spec.sockets.push_back({entry.text(), Access::read, origin_of(entry)});
    }
}

}  // namespace

void read_native_network(const Field& field, PolicySpec& spec) {
    NetworkPolicy& network = spec.network;
    if (!field) return;
    if (field.is(Json::Kind::object)) {
        field.only({"allowedDomains", "deniedDomains", "deniedDomainReasons", "deniedResolvedAddresses",
                    "parentProxy", "httpProxyPort", "socksProxyPort", "publish", "allowUnixSockets",
                    "allowAllUnixSockets", "allowLocalBinding", "allowMachLookup", "allowRequests",
                    "denyRequests", "tlsTerminate", "origins"});
        network.mode = NetworkMode::filtered;
        read_shared_keys(field, spec);
        read_origins(field["origins"], network);
        read_request_rules(field, network.requests);
        for (const Field& port : field["publish"].elements()) network.published.insert(read_port(port));
        return;
    }
    constexpr std::array<Named<NetworkMode>, 3> modes{{{"none", NetworkMode::none},
                                                       {"localhost", NetworkMode::filtered},
                                                       {"unrestricted", NetworkMode::unrestricted}}};
    // What was allowed is replaced, but no denial is ever lost.
    NetworkPolicy fresh;
    fresh.mode = field.choice(modes);
    fresh.denied = std::move(network.denied);
    fresh.denied_groups = std::move(network.denied_groups);
    fresh.denied_addresses = std::move(network.denied_addresses);
    fresh.secrets = std::move(network.secrets);
    fresh.requests = std::move(network.requests);
    fresh.tls = std::move(network.tls);
    network = std::move(fresh);
    spec.sockets.clear();
    network.is_hosts_loopback = network.mode == NetworkMode::filtered;
    if (network.is_hosts_loopback) add_allowed_host(network, "localhost", origin_of(field)).value();
}

void read_srt_network(const Field& field, PolicySpec& spec) {
    NetworkPolicy& network = spec.network;
    field.only({"allowedDomains", "deniedDomains", "deniedDomainReasons", "deniedResolvedAddresses",
                "parentProxy", "httpProxyPort", "socksProxyPort", "allowUnixSockets", "allowAllUnixSockets",
                "allowLocalPorts", "allowLocalBinding", "strictAllowlist", "allowMachLookup", "tlsTerminate",
                "mitmProxy", "allowRead", "allowWrite", "denyRead", "denyWrite", "askRead", "askWrite",
                "allowPlaintextHeaderSet", "stripResponseHeaders", "refuseOpaqueTunnels", "requireHostMatch",
                "ambiguousRequestTarget",
                // Claude Code's. It shuts out other settings files, and only one is read here.
                "allowManagedDomainsOnly"});
    if (field) network.mode = NetworkMode::filtered;
    read_shared_keys(field, spec);
    for (const Field& port : field["allowLocalPorts"].elements()) {
        network.allowed.push_back(
            {{HostPattern::Kind::name, "localhost", {}, read_port(port)}, {}, origin_of(port)});
    }
    read_srt_request_rules(field, network);
    for (const std::string_view key : {"mitmProxy", "askRead", "askWrite", "allowPlaintextHeaderSet",
                                       "stripResponseHeaders", "refuseOpaqueTunnels", "requireHostMatch"}) {
        refuse_if_used(field[key]);
    }
    if (const Field choice = field["ambiguousRequestTarget"]; choice && choice.text() != "refuse") {
        choice.reject(R"(can only be "refuse", as no other keeps a path's rules sound)");
    }
}

}  // namespace cordon
