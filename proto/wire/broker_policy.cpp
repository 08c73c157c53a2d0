#include "proto/wire/broker_policy.hpp"

#include "proto/wire/rules_json.hpp"

namespace cordon {
namespace {

constexpr std::array<Named<std::vector<std::string> BrokerPolicy::*>, 9> lists{{
    {"notPrivate", &BrokerPolicy::not_private},
    {"pinnedLinks", &BrokerPolicy::pinned_links},
    {"private", &BrokerPolicy::private_folders},
    {"brokered", &BrokerPolicy::brokered},
    {"tops", &BrokerPolicy::tops},
    {"caches", &BrokerPolicy::caches},
    {"abandonedWorktrees", &BrokerPolicy::abandoned_worktrees},
    {"sockets", &BrokerPolicy::sockets},
    {"dependencyFolders", &BrokerPolicy::dependency_folders},
}};
constexpr std::array<Named<std::vector<ProtectedName> BrokerPolicy::*>, 2> name_lists{{
    {"protectedNames", &BrokerPolicy::protected_names},
    {"foundPaths", &BrokerPolicy::found_paths},
}};

}  // namespace

Json to_json(const BrokerPolicy& policy) {
    Json json = Json::object();
    json.set("mode", to_json(policy.mode));
    for (const auto& [key, member] : lists) json.set(key, Json::list(policy.*member));
    Json hooks = Json::array();
    for (const RelativeHooks& each : policy.relative_hooks) {
        hooks.add(Json::list(std::array{each.tree, each.path}).add(Json::boolean(each.is_global)));
    }
    // As one string, since some hundred values would add to every start.
    for (const auto& [key, member] : name_lists) {
        std::string names;
        for (const ProtectedName& each : policy.*member)
            names += concat(each.pattern, '\0', each.stays ? '+' : '-', each.tool, '\0');
        json.set(key, Json::bytes(names));
    }
    Json ranges = Json::array();
    for (const LockRange& each : policy.lock_ranges) {
        ranges.add(Json::array()
                       .add(Json::integer(static_cast<int64_t>(each.start)))
                       .add(Json::integer(static_cast<int64_t>(each.length))));
    }
    json.set("lockRanges", std::move(ranges));
    json.set("home", Json::bytes(policy.home)).set("privateHome", Json::bytes(policy.private_home));
    json.set("relativeHooks", std::move(hooks));
    Json ports = Json::array();
    for (const uint16_t port : policy.engine_ports) ports.add(Json::integer(port));
    Json mounted = Json::array();
    for (const MountedGrant& each : policy.mounted_in_home)
        mounted.add(Json::object()
                        .set("path", Json::bytes(each.path))
                        .set("inode", Json::integer(static_cast<int64_t>(each.inode))));
    json.set("mountedInHome", std::move(mounted));
    Json shown = Json::array();
    for (const ShownInstead& each : policy.shown_instead) {
        shown.add(Json::object()
                      .set("path", Json::bytes(each.path))
                      .set("content", Json::bytes(each.content))
                      .set("staged", Json::list(std::array{each.index, each.name, each.object})));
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
    policy.mode = read_broker_mode(root.required("mode"));
    for (const auto& [key, member] : lists) policy.*member = root.required(key).texts();
    policy.rules =
        PathRules(read_resolved_rules(root.required("allow")), read_resolved_rules(root.required("deny")));
    policy.globs = read_resolved_globs(root.required("globs"));
    for (const Field& entry : root.required("relativeHooks").elements()) {
        const std::vector<Field> parts = entry.elements();
        if (parts.size() != 3 || split(parts[1].text(), '/').empty()) return error(name, " is malformed");
        policy.relative_hooks.push_back({parts[0].text(), parts[1].text(), parts[2].boolean()});
    }
    for (const auto& [key, member] : name_lists) {
        const std::string names = root.required(key).bytes();
        const std::vector<std::string_view> flat = split(names, '\0');
        for (size_t i = 0; i + 1 < flat.size(); i += 2)
            (policy.*member)
                .push_back(
                    {std::string(flat[i]), std::string(flat[i + 1].substr(1)), flat[i + 1].front() == '+'});
    }
    for (const Field& entry : root.required("lockRanges").elements()) {
        const std::vector<Field> parts = entry.elements();
        if (parts.size() != 2) return error(name, " is malformed");
        policy.lock_ranges.push_back({parts[0].integer(0, INT64_MAX), parts[1].integer(1, INT64_MAX)});
    }
    policy.home = root.required("home").text();
    policy.private_home = root.required("privateHome").text();
    for (const Field& port : root.required("enginePorts").elements()) {
        policy.engine_ports.push_back(static_cast<uint16_t>(port.integer(1, UINT16_MAX)));
    }
    for (const Field& entry : root.required("shownInstead").elements()) {
        const std::vector<Field> staged = entry.required("staged").elements();
        if (staged.size() != 3) return error(name, " is malformed");
        policy.shown_instead.push_back({entry.required("path").text(), entry.required("content").bytes(),
                                        staged[0].text(), staged[1].text(), staged[2].bytes()});
    }
    for (const Field& entry : root.required("mountedInHome").elements())
        policy.mounted_in_home.push_back({entry["path"].text(), entry["inode"].integer(0, INT64_MAX)});
    policy.scratch = root.required("scratch").text();
    policy.shared_memory = root.required("sharedMemory").text();
    policy.reach = read_resolved_rules(root.required("reach"));
    TRY(document.status());
    return policy;
}

}  // namespace cordon
