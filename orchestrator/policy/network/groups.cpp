#include "orchestrator/policy/network/groups.hpp"

#include "orchestrator/policy/network/group_table.hpp"
#include "orchestrator/policy/network/npm_registry.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/signing/git_settings.hpp"
#include "orchestrator/policy/tool_settings/urls.hpp"
#include "orchestrator/policy/tool_settings/user_files.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/glob.hpp"

namespace cordon {
namespace {

using Hosts = std::vector<HostPattern>;

bool is_named_in(const std::vector<std::string>& patterns, std::string_view name) {
    return std::ranges::any_of(patterns, [&](const std::string& each) { return name_matches(each, name); });
}

// Each with its port, so that a mirror on localhost opens nothing else there.
void add_urls(std::string_view text, Hosts& hosts) {
    constexpr std::array<Named<uint16_t>, 3> schemes{{{"https", 443}, {"http", 80}, {"ssh", 22}}};
    for (const tool_settings::Url& url : tool_settings::urls_in(text)) {
        const std::string scheme = ascii_lower(url.scheme.substr(url.scheme.rfind('+') + 1));
        const auto* known = std::ranges::find(schemes, scheme, &Named<uint16_t>::name);
        if (known == schemes.end() || url.is_ambiguous) continue;
        const Result<Target> target = Target::parse(url.authority, known->value);
        if (!target) continue;
        if (const Result<HostPattern> host = HostPattern::parse(target->text())) hosts.push_back(*host);
    }
}

// `path` is the value's key, as the table spells it.
void add_settings(const Json& value, const std::string& path, const std::vector<std::string>& keys,
                  Hosts& hosts) {
    if (value.kind == Json::Kind::string && is_named_in(keys, path)) add_urls(value.text, hosts);
    for (const Json& item : value.items) {
        const std::string key = replace_all(ascii_lower(item.key), "_", "-");
        add_settings(item,
                     value.kind == Json::Kind::array ? path : concat(path, path.empty() ? "" : ".", key),
                     keys, hosts);
    }
}

// NuGet keeps its URLs in attributes.
std::string content_of_element(std::string xml, std::string_view name) {
    for (size_t start = xml.find("<!--"); start != std::string::npos; start = xml.find("<!--", start))
        xml.erase(start, xml.find("-->", start) - start);
    const size_t start = xml.find(concat("<", name, ">"));
    const size_t end = xml.find(concat("</", name, ">"), start);
    return end == std::string::npos ? "" : xml.substr(start, end - start);
}

void add_mirrors(const MirrorSettings& mirror, const UserContext& user, const SuspectPlaces& suspect,
                 Hosts& hosts) {
    const tool_settings::Tool& tool = mirror.tool;
    for (const std::string& name : tool.variables) add_urls(user.variable(name).value_or(""), hosts);
    const std::string& first = tool.paths.front();
    std::vector<tool_settings::UserFile> files;
    if (first.starts_with('/')) {
        files.push_back({.location = locate(first)});
    } else {
        files = find_files(tool, tool.paths, user);
    }
    for (const tool_settings::UserFile& file : files) {
        if (suspect.hold(file.location)) continue;
        if (mirror.element.empty()) {
            add_settings(read_settings(tool, file).or_empty(), "", mirror.keys, hosts);
        } else {
            add_urls(content_of_element(read_located_file(file.location.path).value_or(""), mirror.element),
                     hosts);
        }
    }
}

// git also takes USER@HOST:PATH.
std::string as_url(const std::string& address) {
    if (address.find("://") != std::string::npos) return address;
    const size_t colon = address.find(':');
    return colon < address.find('/') ? concat("ssh://", address.substr(0, colon)) : "";
}

void add_rewrites(const std::string& host, const UserContext& user, const SuspectPlaces& suspect,
                  Hosts& hosts) {
    for (const GitSetting& setting : users_git_settings(user, suspect).or_empty()) {
        if (!setting.is("url", "insteadof")) continue;
        Hosts replaced;
        add_urls(as_url(setting.value.value_or("")), replaced);
        if (!replaced.empty() && replaced.front().name == host)
            add_urls(as_url(setting.subsection.value_or("")), hosts);
    }
}

// A package manager hands the project's settings to its scripts in variables.
UserContext without_projects_variables(UserContext user) {
    if (!user.variable("npm_execpath")) return user;
    std::erase_if(user.environment, [](const auto& variable) {
        return variable.first.starts_with("npm_config_") || variable.first.starts_with("pnpm_config_");
    });
    return user;
}

Hosts hosts_of(const HostRule& rule, const PolicySpec& spec, const UserContext& caller) {
    const HostGroup& group = host_group(rule.group);
    Hosts hosts = group.hosts;
    if (caller.holds_token) {
        if (hosts.empty()) throw BadPolicy("the token does not allow ", group.name);
        return hosts;
    }
    const UserContext user = without_projects_variables(caller.trusted());
    const SuspectPlaces suspect(spec, caller);
    if (group.asks_npm) {
        const Result<std::string> registry = npm_registry(user, suspect);
        add_urls(registry.or_empty(), hosts);
        if (hosts.empty()) {
            throw BadPolicy(group.name, " is the registry that your npm reports, but ",
                            registry ? "that is no host" : registry.failure().message,
                            "; name the registry's host instead");
        }
    }
    for (const MirrorSettings& mirror : group.mirrors) add_mirrors(mirror, user, suspect, hosts);
    for (const auto& [name, value] : user.environment) {
        if (is_named_in(group.variables, name))
            add_urls(value.find("://") == std::string::npos ? "https://" + value : value, hosts);
    }
    if (!group.rewritten_host.empty()) add_rewrites(group.rewritten_host, user, suspect, hosts);
    return hosts;
}

}  // namespace

NetworkPolicy with_groups_expanded(NetworkPolicy network, const PolicySpec& spec, const UserContext& caller) {
    for (const HostRule& group : std::exchange(network.allowed_groups, {}))
        add_members(group, hosts_of(group, spec, caller), network.allowed);
    for (const HostRule& group : std::exchange(network.denied_groups, {}))
        add_members(group, hosts_of(group, spec, caller), network.denied);
    return network;
}

}  // namespace cordon
