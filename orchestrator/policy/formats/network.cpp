#include "orchestrator/policy/formats/readers.hpp"

namespace cordon {
namespace {

void read_shared_keys(const Field& field, NetworkPolicy& network) {
    if (const Field all = field["allowAllUnixSockets"]) network.all_unix_sockets = all.boolean();
    // With no host allowed, every denial holds.
    field["deniedDomains"].texts();
    for (const std::string_view key : {"allowedDomains", "parentProxy", "httpProxyPort", "socksProxyPort"}) {
        refuse_if_used(field[key]);
    }
    if (!network.all_unix_sockets) refuse_if_used(field["allowUnixSockets"]);
}

}  // namespace

void read_native_network(const Field& field, NetworkPolicy& network) {
    if (!field) return;
    if (!field.is(Json::Kind::object)) {
        if (field.is(Json::Kind::string) && field.text() == "localhost")
            field.reject(R"(is "localhost", which this release of cordon lacks)");
        network = {field.choice(network_mode_names)};
        return;
    }
    field.only({"allowedDomains", "deniedDomains", "allowUnixSockets", "allowAllUnixSockets"});
    network.mode = NetworkMode::none;
    read_shared_keys(field, network);
}

void read_srt_network(const Field& field, NetworkPolicy& network) {
    field.only({"allowedDomains", "deniedDomains", "deniedDomainReasons", "deniedResolvedAddresses",
                "parentProxy", "httpProxyPort", "socksProxyPort", "allowUnixSockets", "allowAllUnixSockets",
                "allowLocalPorts", "allowLocalBinding", "strictAllowlist", "allowMachLookup", "tlsTerminate",
                "mitmProxy", "allowRead", "allowWrite", "denyRead", "denyWrite"});
    read_shared_keys(field, network);
    for (const std::string_view key : {"allowLocalPorts", "tlsTerminate", "mitmProxy", "allowRead",
                                       "allowWrite", "denyRead", "denyWrite"}) {
        refuse_if_used(field[key]);
    }
}

}  // namespace cordon
