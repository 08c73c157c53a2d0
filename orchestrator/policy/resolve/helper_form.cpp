#include "orchestrator/policy/resolve/helper_form.hpp"

#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

void refuse_what_needs_the_engine(const PolicySpec& spec) {
    if (!spec.required_namespaces.empty()) {
        throw Failure("the helper alone makes no namespaces, and the policy requires some");
    }
    if (spec.backend == BackendKind::podman || spec.runs_wasm || !spec.accepts_gaps) {
        throw Failure(R"(the helper alone cannot honour an image, "wasm" or "acceptGaps"; use `cordon run`)");
    }
    if (spec.undo.is_required) throw Failure("the helper alone saves nothing for undo; use `cordon run`");
    if (!spec.network.secrets.empty()) {
        throw Failure("the helper alone has no proxy to keep secrets in; use `cordon run`");
    }
    if (spec.limits.restrict_resources()) {
        throw Failure("the helper alone cannot apply limits on memory, processes or CPU; use `cordon run`");
    }
}

// The helper looks each one up twice, on every start.
std::vector<PathRule> without_implied(const std::vector<PathRule>& rules) {
    const auto implies = [](const PathRule& wide, const PathRule& narrow) {
        return is_within(narrow.path, wide.path) &&
               (names_writing(wide.access) || !names_writing(narrow.access)) &&
               (names_executing(wide.access) || !names_executing(narrow.access));
    };
    std::vector<PathRule> needed;
    for (const PathRule& rule : rules) {
        if (std::ranges::any_of(needed, [&](const PathRule& other) { return implies(other, rule); }))
            continue;
        std::erase_if(needed, [&](const PathRule& other) { return implies(rule, other); });
        needed.push_back(rule);
    }
    return needed;
}

}  // namespace

std::vector<PathRule> provided_allowances(const Policy& policy) {
    std::vector<PathRule> rules{{"/proc", Access::read, {}}};
    for (const std::string_view device : standard_devices) {
        rules.push_back({std::string(device), Access::readwrite, {}});
    }
    rules.insert(rules.end(), policy.devices.begin(), policy.devices.end());
    rules.insert(rules.end(), policy.private_folders.begin(), policy.private_folders.end());
    return rules;
}

Sockets sockets_for(const NetworkPolicy& network, bool in_own_network_namespace) {
    if (!in_own_network_namespace && network.mode != NetworkMode::unrestricted) return Sockets::none;
    return network.all_unix_sockets ? Sockets::internet_and_unix : Sockets::internet;
}

HelperForm helper_form(const Policy& policy, const PolicySpec& spec) {
    HelperForm form;
    HelperPolicy& helper = form.policy;
    helper.syscalls = policy.syscalls;
    helper.sockets = sockets_for(policy.network, false);
    helper.best_effort = spec.best_effort;
    helper.landlock_abi_cap = policy.landlock_abi_cap;
    refuse_what_needs_the_engine(spec);
    const NetworkPolicy& network = policy.network;
    if (!network.allowed.empty() || !network.published.empty() || network.own_http_proxy != 0 ||
        network.own_socks_proxy != 0) {
        throw Failure(
            "the helper alone has no proxies and cannot allow hosts or publish ports; use `cordon run`");
    }
    if (!spec.sockets.empty() && !network.all_unix_sockets) {
        throw Failure("the helper alone cannot allow one unix socket; use `cordon run`");
    }
    if (!policy.denied_globs.empty()) {
        throw Failure("the helper alone cannot deny the glob ", quote(policy.denied_globs.front()),
                      "; use `cordon run`");
    }

    helper.allow = provided_allowances(policy);
    for (const PathRule& rule : policy.rules.allow()) {
        const Decision decision = policy.rules.decide(rule.path);
        // The caches are found through variables, which the helper does not set.
        if (!decision.read || rule.origin.is(Origin::cache)) continue;
        const auto substitute = std::ranges::find(policy.substitutes, rule.path, &Substitute::path);
        if (substitute != policy.substitutes.end() && substitute->hides_secret) {
            throw Failure("the helper alone cannot hide the credentials in ", quote(rule.path),
                          "; use `cordon run`, or GIT_CONFIG_GLOBAL=/dev/null for both commands");
        }
        for (const PathRule& folder : policy.private_folders) {
            if (decision.write || !is_within(rule.path, folder.path)) continue;
            throw Failure("the helper alone would have to grant the host's ", folder.path, ", which makes ",
                          quote(rule.path), " writable; use `cordon run`");
        }
        helper.allow.push_back(rule);
    }
    for (const PathRule& rule : policy.rules.deny()) {
        if (!rule.origin.is(Origin::protection) && !rule.origin.is(Origin::private_folder)) {
            helper.deny.push_back(rule);
        }
    }
    or_throw(check_landlock_can_enforce({helper.allow, helper.deny}));
    helper.allow = without_implied(helper.allow);

    std::vector<std::string> lacking{"protected names such as .git/hooks stay writable",
                                     "variables are not withheld"};
    for (const PathRule& folder : policy.private_folders) {
        lacking.push_back(concat(folder.path, " is the host's"));
    }
    if (policy.caller_is_root) lacking.emplace_back("root's secrets in /etc are not hidden");
    if (!policy.network.tls.extra_roots.empty()) lacking.emplace_back("extraCaCertPaths is not applied");
    if (policy.timeout) lacking.emplace_back("there is no timeout");
    if (!policy.commands.blocked.empty() || !policy.commands.excluded.empty()) {
        lacking.emplace_back("command rules are not applied");
    }
    form.warning = concat("with the helper alone, ", join(lacking, ", "));
    return form;
}

}  // namespace cordon
