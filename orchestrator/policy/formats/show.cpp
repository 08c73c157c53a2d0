#include "orchestrator/policy/formats/show.hpp"

#include <functional>

#include "orchestrator/policy/commands/exclusion.hpp"
#include "orchestrator/policy/network/certificates.hpp"
#include "orchestrator/policy/network/credentials.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

Json to_json(const PathRule& rule) {
    Json entry = Json::object();
    entry.set("path", Json::bytes(rule.path)).set("access", Json::bytes(name_of(access_names, rule.access)));
    if (rule.path.find_first_of("*?[{$") != std::string::npos || trim(rule.path) != rule.path) {
        entry.set("literal", Json::boolean(true));
    }
    return entry.set("origin", Json::bytes(rule.origin.text()));
}

// Names before the first wildcard are read as they stand, and so need no escapes.
std::string written_form(const GlobRule& glob) {
    const std::string_view base = glob.base;
    const size_t special = base.find_first_of("*?[{");
    const size_t plain = special != std::string_view::npos ? base.rfind('/', special) : base.size();
    const std::string rest = replace_all(quote_wildcards(base.substr(plain)), "{", "[{]");
    return replace_all(join_path(concat(base.substr(0, plain), rest), glob.pattern), "$", "$$");
}

Json filesystem_json(const Policy& policy, const PolicySpec& spec) {
    Json allow = Json::array();
    for (const PathRule& rule : policy.rules.allow()) allow.add(to_json(rule));
    for (const Link& link : policy.links) {
        const Decision decision = policy.rules.decide(locate(link.path).path);
        const Json entry =
            to_json({link.path, Access::read, {Origin::internal, concat("link to ", link.target)}});
        const bool listed = std::ranges::any_of(
            allow.items, [&](const Json& other) { return to_text(other) == to_text(entry); });
        if (decision.read && !listed && !policy.rules.decide(link.path).read) allow.add(entry);
    }
    for (const PathRule& rule : policy.devices) allow.add(to_json(rule));
    Json deny = Json::array();
    for (const PathRule& rule : policy.rules.deny()) {
        if (!rule.origin.is(Origin::private_folder)) deny.add(to_json(rule));
    }
    for (const GlobRule& glob : policy.broker.globs) {
        deny.add(Json::object()
                     .set("path", Json::bytes(written_form(glob)))
                     .set("access", Json::bytes(name_of(access_names, glob.access)))
                     .set("origin", Json::bytes(glob.origin.text())));
    }
    Json private_folders = Json::array();
    Json discover = Json::array();
    if (policy.private_home.applies) discover.add(Json::bytes(name_of(discovery_names, Discovery::home)));
    const auto runtime = policy.discovered_variables.find("XDG_RUNTIME_DIR");
    for (const PathRule& folder : policy.private_folders) {
        if (runtime != policy.discovered_variables.end() && runtime->second == folder.path) {
            discover.add(Json::bytes(name_of(discovery_names, Discovery::machine)));
        } else {
            private_folders.add(Json::bytes(folder.path));
        }
    }

    Json json = Json::object();
    json.set("allow", std::move(allow))
        .set("deny", std::move(deny))
        .set("private", std::move(private_folders));
    if (!discover.items.empty()) json.set("discover", std::move(discover));
    if (spec.guard) json.set("guard", Json::bytes(name_of(guard_names, *spec.guard)));
    json.set("protected", Json::bytes(name_of(on_protected_names, spec.on_protected)));
    if (spec.allow_git_config) json.set("allowGitConfig", Json::boolean(true));
    return json;
}

Json environment_json(const Policy& policy, const UserContext& caller) {
    Json inherit = Json::array();
    Json withhold = Json::array();
    Json set = Json::object();
    for (const auto& [name, value] : policy.environment) {
        const auto callers = caller.environment.find(name);
        if (callers != caller.environment.end() && callers->second == value) {
            inherit.add(Json::bytes(name));
        } else if (is_utf8(name)) {
            set.set(name, Json::bytes(value));
        }
    }
    for (const auto& [name, value] : caller.environment) {
        if (!policy.environment.contains(name)) withhold.add(Json::bytes(name));
    }
    return Json::object()
        .set("inherit", std::move(inherit))
        .set("withhold", std::move(withhold))
        .set("set", std::move(set));
}

template <typename Range, typename Text>
Json list_of(const Range& items, Text text_of) {
    Json list = Json::array();
    for (const auto& item : items) list.add(Json::bytes(text_of(item)));
    return list;
}

Json parents_json(const ParentProxies& parents) {
    Json json = Json::object();
    if (parents.http) json.set("http", Json::bytes(parents.http->text()));
    if (parents.https) json.set("https", Json::bytes(parents.https->text()));
    return json.set("noProxy", Json::bytes(parents.no_proxy));
}

Json pattern_json(const RequestPattern& pattern) {
    Json json = Json::object().set("host", Json::bytes(pattern.host.text()));
    if (!pattern.path.empty()) json.set("path", Json::bytes(pattern.path));
    if (!pattern.methods.empty()) json.set("methods", Json::list(pattern.methods));
    return json;
}

Json patterns_json(const std::vector<RequestPattern>& patterns) {
    Json list = Json::array();
    for (const RequestPattern& pattern : patterns) list.add(pattern_json(pattern));
    return list;
}

void add_inspection(const NetworkPolicy& network, Json& json) {
    Json denied = Json::array();
    for (const RequestDenial& denial : network.requests.denied) {
        Json entry = pattern_json(denial.pattern);
        if (!denial.unless.empty()) entry.set("unless", patterns_json(denial.unless));
        if (!denial.reason.empty()) entry.set("reason", Json::bytes(denial.reason));
        denied.add(std::move(entry));
    }
    const TlsSettings& settings = network.tls;
    Json tls = Json::object();
    tls.set("excludeDomains", list_of(settings.excluded, std::mem_fn(&HostPattern::text)))
        .set("extraCaCertPaths", Json::list(settings.extra_roots));
    if (settings.most_tunnels != 0)
        tls.set("maxTunnels", Json::integer(static_cast<int64_t>(settings.most_tunnels)));
    if (settings.handshake_limit)
        tls.set("handshakeTimeoutMs", Json::integer(settings.handshake_limit->count()));
    json.set("allowRequests", patterns_json(network.requests.allowed))
        .set("denyRequests", std::move(denied))
        .set("tlsTerminate", std::move(tls));
}

Json secrets_json(const std::vector<SecretBinding>& secrets) {
    Json list = Json::array();
    for (const SecretBinding& secret : secrets) {
        Json entry = Json::object();
        if (secret.source != SecretSource::settings) entry.set("name", Json::bytes(secret.name));
        entry.set("from", Json::bytes(name_of(secret_source_names, secret.source)));
        if (!secret.variable.empty()) entry.set("env", Json::bytes(secret.variable));
        entry.set("hosts", list_of(secret.hosts, std::mem_fn(&HostPattern::text)));
        if (secret.allows_plain_http) entry.set("allowPlainHttp", Json::boolean(true));
        if (const Extraction& extraction = secret.extraction; !extraction.pattern.empty()) {
            entry.set("extract", Json::bytes(extraction.pattern))
                .set("onExtractNoMatch", Json::bytes(name_of(no_match_names, extraction.if_none)))
                .set("maskDuplicates", Json::boolean(extraction.masks_duplicates));
        }
        list.add(std::move(entry));
    }
    return list;
}

Json origins_json(const std::vector<HostRule>& rules) {
    Json list = Json::array();
    for (const HostRule& rule : rules) {
        Json entry = Json::object().set("host", Json::bytes(rule.pattern.text()));
        if (!rule.group.empty()) entry.set("group", Json::bytes(rule.group));
        list.add(std::move(entry).set("origin", Json::bytes(rule.origin.text())));
    }
    return list;
}

Json network_json(const NetworkPolicy& network, const std::vector<std::string>& sockets) {
    if (network.mode == NetworkMode::unrestricted) return Json::bytes("unrestricted");
    if (network.mode == NetworkMode::none && network.published.empty() && sockets.empty()) {
        return Json::bytes("none");
    }
    Json json = Json::object();
    const auto pattern_text = [](const HostRule& rule) { return rule.pattern.text(); };
    json.set("allowedDomains", list_of(network.allowed, pattern_text));
    json.set("deniedDomains", list_of(network.denied, pattern_text));
    if (!network.allowed.empty() || !network.denied.empty()) {
        json.set("origins", Json::object()
                                .set("allowedDomains", origins_json(network.allowed))
                                .set("deniedDomains", origins_json(network.denied)));
    }
    json.set("deniedResolvedAddresses", list_of(network.denied_addresses, std::mem_fn(&AddressRange::text)));
    if (network.parents) json.set("parentProxy", parents_json(*network.parents));
    if (network.own_http_proxy != 0) json.set("httpProxyPort", Json::integer(network.own_http_proxy));
    if (network.own_socks_proxy != 0) json.set("socksProxyPort", Json::integer(network.own_socks_proxy));
    if (!sockets.empty()) json.set("allowUnixSockets", Json::list(sockets));
    if (network.mac.local_binding) json.set("allowLocalBinding", Json::boolean(true));
    if (!network.mac.services.empty()) json.set("allowMachLookup", Json::list(network.mac.services));
    if (needs_bundles(network)) add_inspection(network, json);
    Json published = Json::array();
    for (const uint16_t port : network.published) published.add(Json::integer(port));
    return json.set("publish", std::move(published))
        .set("allowAllUnixSockets", Json::boolean(network.all_unix_sockets));
}

Json limits_json(const Limits& limits) {
    Json json = Json::object();
    const auto add = [&](std::string_view key, std::optional<uint64_t> limit) {
        if (limit) json.set(key, Json::integer(static_cast<int64_t>(*limit)));
    };
    add("memoryBytes", limits.memory_bytes);
    add("processes", limits.processes);
    add("cpuPercent", limits.cpu_percent);
    add("processMemoryBytes", limits.process_memory_bytes);
    add("processCpuSeconds", limits.process_cpu_seconds);
    add("temporaryBytes", limits.temporary_bytes);
    add("outputBytes", limits.output_bytes);
    return json;
}

Json commands_json(const Policy& policy) {
    const CommandRules& rules = policy.commands;
    // Only where it counts, or saving this output elsewhere would switch it on.
    const bool allows_unsandboxed = static_cast<bool>(check_unsandboxed_allowed(policy));
    Json excluded = Json::array();
    for (const CommandPattern& each : rules.excluded) {
        excluded.add(each.is_whole_line ? Json::object().set("line", Json::bytes(each.text))
                                        : Json::bytes(each.text));
    }
    return Json::object()
        .set("blocked", list_of(rules.blocked, std::mem_fn(&CommandPattern::text)))
        .set("excluded", std::move(excluded))
        .set("allowUnsandboxed", Json::boolean(allows_unsandboxed))
        .set("autoAllow", Json::boolean(rules.auto_allow));
}

Json undo_json(const UndoRules& rules) {
    if (!rules.is_on) return Json::boolean(false);
    return Json::object()
        .set("maxBytes", Json::integer(static_cast<int64_t>(rules.max_bytes)))
        .set("maxAgeDays", Json::integer(static_cast<int64_t>(rules.max_age_days)))
        .set("pauseSeconds", Json::integer(static_cast<int64_t>(rules.pause_seconds)))
        .set("require", Json::boolean(rules.is_required));
}

}  // namespace

Json to_json(const Policy& policy, const PolicySpec& spec, const UserContext& caller) {
    Json json = Json::object();
    json.set("filesystem", filesystem_json(policy, spec)).set("syscalls", to_json(policy.syscalls));
    json.set("network", network_json(policy.network, policy.broker.sockets))
        .set("env", environment_json(policy, caller));
    if (!policy.network.secrets.empty()) json.set("secrets", secrets_json(policy.network.secrets));
    if (spec.allows_signing) json.set("allowSigning", Json::boolean(true));
    if (spec.trace) json.set("trace", Json::boolean(true));
    if (policy.timeout) json.set("timeoutMs", Json::integer(policy.timeout->count()));
    json.set("limits", limits_json(policy.limits)).set("commands", commands_json(policy));
    json.set("undo", undo_json(spec.undo));
    if (!spec.required_namespaces.empty()) {
        Json namespaces = Json::object();
        for (const std::string& name : spec.required_namespaces) namespaces.set(name, Json::boolean(true));
        json.set("namespaces", std::move(namespaces));
    }
    if (!spec.image.empty()) json.set("image", Json::bytes(spec.image));
    if (spec.runs_wasm) json.set("wasm", Json::boolean(true));
    if (!spec.accepts_gaps) json.set("acceptGaps", Json::boolean(false));
    return json.set("backend", Json::bytes(name_of(backend_names, spec.backend)));
}

}  // namespace cordon
