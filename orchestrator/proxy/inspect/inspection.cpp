#include "orchestrator/proxy/inspect/inspection.hpp"

#include "orchestrator/policy/network/requests.hpp"
#include "orchestrator/policy/resolve/broker.hpp"

namespace cordon::proxy {

InspectedPolicy prepare_inspection(Policy policy, const UserContext& caller, const UserContext& owner,
                                   const SecretValues& from_vault) {
    auto inspection = std::make_shared<Inspection>();
    inspection->credentials = make_credentials(policy, caller, from_vault);
    policy.broker = showing_copies(policy.broker, policy);
    for (const Credential& each : inspection->credentials) inspection->masker.add(each.value);
    if (policy.network.mode != NetworkMode::none && !policy.network.reads_requests()) {
        inspection->bundles.provide({}, caller, policy);
    } else if (policy.network.mode == NetworkMode::filtered) {
        inspection->roots = roots_for_origins(policy, owner);
        inspection->authority = std::make_unique<Authority>(inspected_hosts(policy.network));
        inspection->bundles.provide(inspection->authority->certificate(), caller, policy);
        const auto is_mavens = [](const Credential& each) { return each.login && each.login->is_mavens; };
        if (std::ranges::any_of(inspection->credentials, is_mavens))
            inspection->bundles.provide_for_maven(inspection->authority->certificate(), caller, policy);
    }
    for (const auto& [name, value] : policy.stand_ins) policy.environment[name] = value;
    return {std::move(policy), std::move(inspection)};
}

}  // namespace cordon::proxy
