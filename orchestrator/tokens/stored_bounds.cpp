// A ceiling as it is stored: a policy in cordon's own format, and beside it what that format cannot say.
#include "orchestrator/policy/formats/readers.hpp"
#include "orchestrator/policy/formats/show.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/tokens/bounds.hpp"
#include "proto/wire/rules_json.hpp"

namespace cordon {
namespace {

std::set<std::string> read_set(const Field& list) {
    const std::vector<std::string> texts = list.texts();
    return {texts.begin(), texts.end()};
}

Json& member(Json& object, std::string_view key) {
    if (object.find(key) == nullptr) object.set(key, Json::object());
    return *std::ranges::find(object.items, key, &Json::key);
}

Json environment_json(const EnvironmentRules& rules) {
    Json set = Json::object();
    for (const auto& [name, value] : rules.set) set.set(name, Json::bytes(value));
    return Json::object()
        .set("inherit", Json::list(rules.inherit))
        .set("withhold", Json::list(rules.withhold))
        .set("withholdSecretValues", Json::boolean(rules.withhold_secret_values))
        .set("set", std::move(set));
}

Json policy_json(const PolicySpec& spec) {
    const Policy shown{
        .syscalls = spec.syscalls.value_or(default_syscalls()),
        .network = spec.network,
        .timeout = spec.timeout,
        .limits = spec.limits,
        .commands = {.blocked = spec.commands.blocked, .auto_allow = spec.commands.auto_allow}};
    Json policy = to_json(shown, spec, UserContext());
    member(policy, "env").items = environment_json(spec.environment).items;

    Json& filesystem = member(policy, "filesystem");
    member(filesystem, "private").items = Json::list(spec.private_folders).items;
    Json discover = Json::array();
    for (const Discovery kind : spec.discover) discover.add(Json::bytes(name_of(discovery_names, kind)));
    filesystem.set("discover", std::move(discover));

    for (const auto& [command, target] : spec.ignored_violations) {
        Json& targets = member(member(policy, "ignoreViolations"), command);
        targets.kind = Json::Kind::array;
        targets.add(Json::bytes(target));
    }
    return policy;
}

// With their logins, which a shown policy lacks.
Json parents_json(const ParentProxies& parents) {
    const auto url = [](const std::optional<ParentProxy>& parent) {
        std::string text = parent ? parent->text() : "";
        if (parent && !parent->login.empty()) text.insert(text.find("//") + 2, parent->written_login + "@");
        return Json::bytes(text);
    };
    return Json::object()
        .set("http", url(parents.http))
        .set("https", url(parents.https))
        .set("noProxy", Json::bytes(parents.no_proxy));
}

ParentProxies read_parents(const Field& field) {
    const auto read = [](const Field& url) -> std::optional<ParentProxy> {
        if (url.text().empty()) return std::nullopt;
        const Result<ParentProxy> parent = ParentProxy::parse(url.text());
        if (!parent) url.reject(parent.failure().message);
        return parent.or_empty();
    };
    return {read(field["http"]), read(field["https"]), field["noProxy"].text()};
}

}  // namespace

Json stored_form(const Bounds& bounds) {
    const PolicySpec& spec = bounds.spec;
    // What no holder may ask for.
    if (const std::optional<std::string> more = excess_in_network(spec.network, spec.network)) {
        throw BadPolicy("a token cannot lend ", *more);
    }
    Json stored = Json::object();
    stored.set("policy", policy_json(spec))
        .set("allow", rules_json(bounds.rules.allow()))
        .set("deny", rules_json(bounds.rules.deny()))
        .set("globs", globs_json(bounds.globs))
        .set("writtenAllow", rules_json(bounds.written_allow))
        .set("writtenDeny", rules_json(bounds.written_deny))
        .set("fixedLinks", Json::list(bounds.fixed_links))
        .set("sockets", Json::list(bounds.sockets))
        .set("devices", Json::list(bounds.devices))
        .set("cleaned", Json::list(bounds.cleaned))
        .set("parentProxy", parents_json(spec.network.parents.value_or(ParentProxies())))
        .set("cacheWorkspace", Json::bytes(spec.cache_workspace))
        .set("safeDirectories", Json::list(spec.git_safe_directories))
        .set("bwrapPath", Json::bytes(spec.bwrap_path))
        .set("landlockAbi", Json::integer(spec.landlock_abi_cap))
        .set("protectedDepth", Json::integer(static_cast<int64_t>(spec.protected_depth)))
        .set("allowPty", Json::boolean(spec.network.mac.terminals));

    // A rule that was lost on the way would be lost for the token's whole life.
    Document document(stored, "the token's policy");
    const Bounds again = read_bounds(document.root());
    or_throw(document.status());
    if (const std::optional<std::string> more = excess(again, bounds)) {
        throw BadPolicy("a token cannot hold this policy, as it would then allow ", *more);
    }
    return stored;
}

Bounds read_bounds(const Field& stored) {
    Bounds bounds{.rules = {read_resolved_rules(stored.required("allow")),
                            read_resolved_rules(stored.required("deny"))},
                  .fixed_links = read_set(stored.required("fixedLinks")),
                  .sockets = read_set(stored["sockets"]),
                  .devices = read_set(stored["devices"]),
                  .cleaned = read_set(stored.required("cleaned")),
                  .written_allow = read_resolved_rules(stored["writtenAllow"]),
                  .written_deny = read_resolved_rules(stored.required("writtenDeny"))};
    bounds.globs = read_resolved_globs(stored.required("globs"));
    PolicySpec& spec = bounds.spec;
    read_native(stored.required("policy"), "", spec);
    for (CommandPattern& blocked : spec.commands.blocked) blocked.origin = "the token";
    for (HostRule& rule : spec.network.allowed) rule.origin = Origin::token;
    for (HostRule& rule : spec.network.denied) rule.origin = Origin::token;
    spec.network.parents = read_parents(stored.required("parentProxy"));
    spec.cache_workspace = stored.required("cacheWorkspace").text();
    spec.git_safe_directories = stored["safeDirectories"].texts();
    spec.bwrap_path = stored["bwrapPath"].text();
    spec.landlock_abi_cap = static_cast<int>(stored.required("landlockAbi").integer(0, highest_landlock_abi));
    spec.protected_depth = stored.required("protectedDepth").integer(0, INT32_MAX);
    spec.network.mac.terminals = stored["allowPty"].boolean();
    return bounds;
}

}  // namespace cordon
