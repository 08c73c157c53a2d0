#include "proto/wire/helper_policy.hpp"

#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"
#include "proto/syscalls/groups.hpp"

namespace cordon {
namespace {

std::vector<PathRule> read_rules(const Field& list, bool is_denial) {
    std::vector<PathRule> rules;
    for (const Field& entry : list.elements()) {
        entry.only({"path", "access", "literal"});
        const Field path = entry.required("path");
        PathRule rule{
            path.text(), entry.required("access").choice(access_names), {Origin::file, entry.place()}};
        if (!rule.path.starts_with('/')) path.reject("must be an absolute path");
        // Taken as plain text, such a denial would silently deny nothing.
        const bool needs_expansion = has_wildcard(rule.path) || contains(rule.path, '$');
        if (!entry["literal"].boolean() && is_denial && needs_expansion) {
            path.reject(
                R"(holds a glob or a variable, which only `cordon run` expands; or add "literal": true)");
        }
        rules.push_back(std::move(rule));
    }
    return rules;
}

Json to_json(const std::vector<PathRule>& rules, bool is_denial) {
    Json list = Json::array();
    for (const PathRule& rule : rules) {
        Json entry = Json::object();
        entry.set("path", Json::bytes(rule.path))
            .set("access", Json::bytes(name_of(access_names, rule.access)));
        if (is_denial && (has_wildcard(rule.path) || contains(rule.path, '$'))) {
            entry.set("literal", Json::boolean(true));
        }
        list.add(std::move(entry));
    }
    return list;
}

Sockets read_sockets(const Field& network, const Field& unix_sockets) {
    const bool wants_unix = unix_sockets.boolean();
    if (!network || (network.is(Json::Kind::string) && network.text() == "none")) {
        if (wants_unix) unix_sockets.reject(R"(needs "network": "unrestricted")");
        return Sockets::none;
    }
    if (!network.is(Json::Kind::string) || network.text() != "unrestricted") {
        network.reject(R"(must be "none" or "unrestricted" here; only `cordon run` can filter the network)");
    }
    return wants_unix || !unix_sockets ? Sockets::internet_and_unix : Sockets::internet;
}

}  // namespace

SyscallPolicy default_syscalls() {
    return {{"@development"}, true, OnViolation::error};
}

void read_syscalls(const Field& field, std::optional<SyscallPolicy>& base) {
    if (!field) return;
    field.only({"allow", "defaultDeny", "onViolation"});
    SyscallPolicy& syscalls = base ? *base : base.emplace();
    for (const Field& entry : field["allow"].elements()) {
        std::string name = entry.text();
        if (contains(syscalls.allow, name)) continue;
        if (const Status known = check_syscall_name(name); !known) {
            return entry.reject(known.failure().message);
        }
        syscalls.allow.push_back(std::move(name));
    }
    if (const Field deny = field["defaultDeny"]) syscalls.default_deny = deny.boolean();
    if (const Field action = field["onViolation"]) syscalls.on_violation = action.choice(on_violation_names);
}

Json to_json(const SyscallPolicy& syscalls) {
    return Json::object()
        .set("allow", Json::list(syscalls.allow))
        .set("defaultDeny", Json::boolean(syscalls.default_deny))
        .set("onViolation", Json::bytes(name_of(on_violation_names, syscalls.on_violation)));
}

Result<HelperPolicy> parse_helper_policy(std::string_view text, std::string_view name) {
    Document document(TRY(parse_json(text, name)), name);
    const Field root = document.root();
    for (const std::string_view key : {"extends", "namespaces", "timeoutMs", "env", "devices"}) {
        if (const Field field = root[key]) {
            field.reject("cannot be enforced by the helper alone; use `cordon run`");
        }
    }
    root.only({"filesystem", "syscalls", "network", "unixSockets", "bestEffort", "landlockAbi"});

    HelperPolicy policy;
    const Field filesystem = root["filesystem"];
    filesystem.only({"allow", "deny"});
    policy.allow = read_rules(filesystem["allow"], false);
    policy.deny = read_rules(filesystem["deny"], true);
    std::optional<SyscallPolicy> syscalls;
    read_syscalls(root["syscalls"], syscalls);
    policy.syscalls = syscalls.value_or(default_syscalls());
    policy.sockets = read_sockets(root["network"], root["unixSockets"]);
    policy.best_effort = root["bestEffort"].boolean();
    if (const Field cap = root["landlockAbi"]) {
        policy.landlock_abi_cap = static_cast<int>(cap.integer(0, highest_landlock_abi));
    }
    TRY(document.status());
    return policy;
}

Json to_json(const HelperPolicy& policy) {
    Json json = Json::object();
    json.set(
        "filesystem",
        Json::object().set("allow", to_json(policy.allow, false)).set("deny", to_json(policy.deny, true)));
    json.set("syscalls", to_json(policy.syscalls));
    json.set("network", Json::bytes(policy.sockets == Sockets::none ? "none" : "unrestricted"));
    if (policy.sockets == Sockets::internet) json.set("unixSockets", Json::boolean(false));
    if (policy.best_effort) json.set("bestEffort", Json::boolean(true));
    if (policy.landlock_abi_cap != highest_landlock_abi) {
        json.set("landlockAbi", Json::integer(policy.landlock_abi_cap));
    }
    return json;
}

Status check_landlock_can_enforce(const PathRules& rules) {
    for (const PathRule& denial : rules.deny()) {
        for (const PathRule& allowance : rules.allow()) {
            const bool both_write = names_writing(denial.access) && names_writing(allowance.access);
            const bool inside =
                is_within(denial.path, allowance.path) && (hides(denial.access) || both_write);
            if (!inside && !(both_write && is_within(allowance.path, denial.path))) continue;
            return error(denial.origin, ": cannot deny ", quote(denial.path), " while allowing ",
                         quote(allowance.path), ": Landlock has no way to take a right back; allow less, ",
                         "or use `cordon run`");
        }
    }
    return {};
}

}  // namespace cordon
