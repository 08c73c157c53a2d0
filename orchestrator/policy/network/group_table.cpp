#include "orchestrator/policy/network/group_table.hpp"

#include "orchestrator/support/failure.hpp"
#include "policies/data.hpp"

namespace cordon {
namespace {

MirrorSettings read_file_entry(const Field& entry) {
    entry.only({"syntax", "keys", "element"});
    MirrorSettings settings{
        {.paths = {std::string(entry.key())}}, entry["keys"].texts(), entry["element"].text()};
    if (const Field syntax = entry["syntax"])
        settings.tool.syntax = syntax.choice(tool_settings::syntax_names);
    return settings;
}

HostGroup read_group(const Field& entry) {
    entry.only({"hosts", "asksNpm", "mirrors", "files", "variables", "rewrites"});
    HostGroup group{.name = std::string(entry.key()),
                    .asks_npm = entry["asksNpm"].boolean(),
                    .variables = entry["variables"].texts(),
                    .rewritten_host = entry["rewrites"].text()};
    for (const std::string& host : entry["hosts"].texts())
        group.hosts.push_back(or_throw(HostPattern::parse(host)));
    for (const Field& tool : entry["mirrors"].members())
        group.mirrors.push_back({tool_settings::tool_named(tool.key()), tool.texts()});
    for (const Field& file : entry["files"].members()) group.mirrors.push_back(read_file_entry(file));
    return group;
}

std::vector<HostGroup> read_groups() {
    constexpr std::string_view name = "host-groups.json";
    Document table(or_throw(parse_json(embedded::host_groups_json, name)), name);
    std::vector<HostGroup> all;
    for (const Field& entry : table.root().members()) all.push_back(read_group(entry));
    or_throw(table.status());
    return all;
}

Status add_group(std::vector<HostRule>& groups, std::string_view name, const Origin& origin) {
    TRY(check_group(name));
    if (std::ranges::count(groups, name, &HostRule::group) == 0)
        groups.push_back({.origin = origin, .group = std::string(name)});
    return {};
}

}  // namespace

const std::vector<HostGroup>& host_groups() {
    static const std::vector<HostGroup> all = read_groups();
    return all;
}

const HostGroup& host_group(std::string_view name) {
    const auto found = std::ranges::find(host_groups(), name, &HostGroup::name);
    ASSERT(found != host_groups().end());
    return *found;
}

Status check_group(std::string_view name) {
    std::vector<std::string_view> names;
    std::ranges::transform(host_groups(), std::back_inserter(names), &HostGroup::name);
    if (contains(names, name)) return {};
    return error("there is no such group; the groups are ", join(names, ", "));
}

Status add_allowed_host(NetworkPolicy& network, std::string_view text, const Origin& origin) {
    if (is_group(text)) return add_group(network.allowed_groups, text, origin);
    const HostRule rule = TRY(parse_allowed_host(text));
    network.allowed.push_back({rule.pattern, {}, origin});
    return {};
}

Status add_denied_host(NetworkPolicy& network, std::string_view text, const Origin& origin) {
    if (is_group(text)) return add_group(network.denied_groups, text, origin);
    const HostPattern pattern = TRY(HostPattern::parse(text));
    network.denied.push_back({pattern, {}, origin});
    return {};
}

void add_members(const HostRule& group, std::span<const HostPattern> hosts, std::vector<HostRule>& rules) {
    std::set<std::string> added;
    for (const HostPattern& host : hosts) {
        HostPattern any_port = host;
        any_port.port = 0;
        if (added.contains(any_port.text()) || !added.insert(host.text()).second) continue;
        rules.push_back({host, group.reason, group.origin, group.group});
    }
}

}  // namespace cordon
