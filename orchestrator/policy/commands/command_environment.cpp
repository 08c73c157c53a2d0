#include "orchestrator/policy/commands/command_environment.hpp"

#include "orchestrator/policy/commands/environment.hpp"
#include "orchestrator/policy/network/clients.hpp"
#include "orchestrator/policy/signing/signing.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool leads_nowhere(const std::string& folder, const Policy& policy) {
    if (!folder.starts_with('/')) return false;
    const std::string path = locate(folder).path;
    return !Guard(policy.broker).is_in_dot_entry(path) && !policy.rules.decide(path).read &&
           !policy.rules.allows_beneath(path);
}

}  // namespace

Environment passed_variables(const EnvironmentRules& rules, const UserContext& caller) {
    Environment passed = inherited_environment(rules, caller.environment);
    if (caller.offered.empty()) return passed;
    EnvironmentRules unless_withheld = rules;
    unless_withheld.inherit.emplace_back("*");
    for (const auto& [name, value] : inherited_environment(unless_withheld, caller.environment)) {
        if (caller.offered.contains(name)) passed[name] = value;
    }
    return passed;
}

std::vector<std::string> withheld_variables(const PolicySpec& spec, const Policy& policy,
                                            const UserContext& caller) {
    const Environment given = command_environment(spec, policy, caller);
    std::vector<std::string> names;
    for (const auto& [name, value] : inherited_environment({spec.environment.inherit}, caller.environment)) {
        // The others lead to what is out of reach anyway, or have been spoken of already.
        const bool is_of_use =
            !contains(std::array{"DBUS_SESSION_BUS_ADDRESS", "GPG_AGENT_INFO", "CORDON_TOKEN"}, name) &&
            !name.starts_with("XDG_") && !ascii_lower(name).ends_with("_proxy") &&
            !caller.offered.contains(name) &&
            std::ranges::count(policy.network.secrets, name, &SecretBinding::name) == 0;
        if (is_of_use && !value.empty() && !given.contains(name)) names.push_back(name);
    }
    return names;
}

Environment command_environment(const PolicySpec& spec, const Policy& policy, const UserContext& caller) {
    Environment environment = passed_variables(spec.environment, caller);
    for (const auto& [name, value] : policy.discovered_variables) environment[name] = value;
    for (const auto& [name, value] : caller.environment) {
        if (value.starts_with('/') && name.find("SOCK") != std::string::npos &&
            !policy.broker.sockets.empty() && contains(policy.broker.sockets, locate(value).path) &&
            !contains(spec.environment.withhold, name)) {
            environment[name] = value;
        }
    }
    if (environment.contains("PWD")) environment["PWD"] = caller.workspace;
    for (const char* name : {"TMPDIR", "TMP", "TEMP"}) {
        const auto folder = environment.find(name);
        if (folder == environment.end() || !spec.private_folders.contains("/tmp")) continue;
        if (!policy.rules.decide(locate(join_path(policy.workspace, folder->second)).path).write) {
            folder->second = "/tmp";
        }
    }
    // Tools then fall back on the private home.
    for (const char* name : {"XDG_CONFIG_HOME", "XDG_DATA_HOME", "XDG_STATE_HOME"}) {
        const auto folder = environment.find(name);
        if (folder != environment.end() && policy.private_home.applies &&
            leads_nowhere(folder->second, policy))
            environment.erase(folder);
    }
    set_proxy_variables(policy, caller, environment);
    // As root, tar insists on restoring owners, which takes a capability.
    if (policy.is_root_inside() && environment.contains("PATH")) {
        environment["TAR_OPTIONS"].insert(0, "--no-same-owner ");
    }
    for (const auto& [name, value] : spec.environment.set) environment[name] = value;
    for (const std::string& folder : spec.git_safe_directories) {
        add_git_setting(environment, "safe.directory", folder);
    }
    if (policy.signing) set_signing_variables(*policy.signing, policy.broker.sockets, environment);
    for (const SecretBinding& secret : policy.network.secrets) {
        environment.erase(secret.variable);
        if (secret.source == SecretSource::variable) environment.erase(secret.name);
    }
    for (const auto& [name, value] : policy.stand_ins) environment[name] = value;
    return environment;
}

}  // namespace cordon
