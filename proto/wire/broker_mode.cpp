#include "proto/wire/broker_mode.hpp"

namespace cordon {
namespace {

// `visit` gets each member's key, the member, and the last of its values.
void each_member(auto& mode, auto visit) {
    visit("role", mode.role, BrokerMode::Role::guards);
    visit("namespaces", mode.namespaces, BrokerMode::Namespaces::none);
    visit("network", mode.network, BrokerMode::Network::hosts_open);
    visit("reads", mode.reads, BrokerMode::Reads::by_broker);
    visit("reports", mode.reports, BrokerMode::Reports::changes_and_reads);
    visit("unixSockets", mode.unix_sockets, BrokerMode::UnixSockets::all);
    visit("gitSettings", mode.git_settings, BrokerMode::GitSettings::any);
    visit("restarts", mode.restarts, BrokerMode::Restarts::preloaded_library);
    visit("readOnlyFiles", mode.read_only_files, BrokerMode::ReadOnlyFiles::opened_for_reading);
    visit("protected", mode.protected_changes, BrokerMode::Protected::held);
    visit("undo", mode.undo, BrokerMode::Undo::required);
}

}  // namespace

Json to_json(const BrokerMode& mode) {
    Json json = Json::object();
    each_member(mode, [&](std::string_view key, auto value, auto /*last*/) {
        json.set(key, Json::integer(static_cast<int64_t>(value)));
    });
    return json;
}

BrokerMode read_broker_mode(const Field& field) {
    BrokerMode mode;
    each_member(mode, [&](std::string_view key, auto& value, auto last) {
        value = static_cast<decltype(last)>(field.required(key).integer(0, static_cast<uint64_t>(last)));
    });
    return mode;
}

}  // namespace cordon
