#include "proto/broker_policy.hpp"

#include "proto/rules_json.hpp"

namespace cordon {
namespace {

constexpr std::array<Named<bool BrokerPolicy::*>, 11> switches{{
    {"guards", &BrokerPolicy::guards},
    {"allowGitConfig", &BrokerPolicy::allow_git_config},
    {"opensForReading", &BrokerPolicy::opens_for_reading},
    {"traces", &BrokerPolicy::traces},
    {"settlesForReading", &BrokerPolicy::settles_for_reading},
    {"allSockets", &BrokerPolicy::all_sockets},
    {"ownNetwork", &BrokerPolicy::own_network},
    {"reachesHostLoopback", &BrokerPolicy::reaches_host_loopback},
    {"ownMounts", &BrokerPolicy::own_mounts},
    {"ownProcesses", &BrokerPolicy::own_processes},
    {"confinesHostsNetwork", &BrokerPolicy::confines_hosts_network},
}};

constexpr std::array<Named<std::vector<std::string> BrokerPolicy::*>, 8> lists{{
    {"pinnedLinks", &BrokerPolicy::pinned_links},
    {"private", &BrokerPolicy::private_folders},
    {"brokered", &BrokerPolicy::brokered},
    {"tops", &BrokerPolicy::tops},
    {"caches", &BrokerPolicy::caches},
    {"protectedNames", &BrokerPolicy::protected_names},
    {"harmlessGitKeys", &BrokerPolicy::harmless_git_keys},
    {"sockets", &BrokerPolicy::sockets},
}};

}  // namespace

Json to_json(const BrokerPolicy& policy) {
    Json json = Json::object();
    for (const auto& [key, member] : switches) json.set(key, Json::boolean(policy.*member));
    for (const auto& [key, member] : lists) json.set(key, Json::list(policy.*member));
    Json hooks = Json::array();
    for (const RelativeHooks& each : policy.relative_hooks) {
        hooks.add(Json::list(std::array{each.tree, each.path}));
    }
    json.set("relativeHooks", std::move(hooks));
    Json ports = Json::array();
    for (const uint16_t port : policy.engine_ports) ports.add(Json::integer(port));
    Json shown = Json::array();
    for (const ShownInstead& each : policy.shown_instead) {
        shown.add(
            Json::object().set("path", Json::bytes(each.path)).set("content", Json::bytes(each.content)));
    }
    json.set("enginePorts", std::move(ports)).set("shownInstead", std::move(shown));
    json.set("scratch", Json::bytes(policy.scratch)).set("sharedMemory", Json::bytes(policy.shared_memory));
    json.set("reach", rules_json(policy.reach));
    json.set("allow", rules_json(policy.rules.allow())).set("deny", rules_json(policy.rules.deny()));
    return std::move(json).set("globs", globs_json(policy.globs));
}

Result<BrokerPolicy> parse_broker_policy(std::string_view text) {
    constexpr std::string_view name = "the broker's policy";
    Document document(TRY(parse_json(text, name)), name);
    const Field root = document.root();
    BrokerPolicy policy;
    for (const auto& [key, member] : switches) policy.*member = root.required(key).boolean();
    for (const auto& [key, member] : lists) policy.*member = root.required(key).texts();
    policy.rules =
        PathRules(read_resolved_rules(root.required("allow")), read_resolved_rules(root.required("deny")));
    policy.globs = read_resolved_globs(root.required("globs"));
    for (const Field& entry : root.required("relativeHooks").elements()) {
        const std::vector<std::string> pair = entry.texts();
        if (pair.size() != 2 || split(pair[1], '/').empty()) return error(name, " is malformed");
        policy.relative_hooks.push_back({pair[0], pair[1]});
    }
    for (const Field& port : root.required("enginePorts").elements()) {
        policy.engine_ports.push_back(static_cast<uint16_t>(port.integer(1, UINT16_MAX)));
    }
    for (const Field& entry : root.required("shownInstead").elements()) {
        policy.shown_instead.push_back({entry.required("path").text(), entry.required("content").text()});
    }
    policy.scratch = root.required("scratch").text();
    policy.shared_memory = root.required("sharedMemory").text();
    policy.reach = read_resolved_rules(root.required("reach"));
    TRY(document.status());
    return policy;
}

}  // namespace cordon
