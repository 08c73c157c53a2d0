// A policy in force, in which commands can be run. A one-off run opens one, uses it once and closes it.
#pragma once

#include "orchestrator/engine/engine.hpp"
#include "orchestrator/engine/network.hpp"
#include "orchestrator/engine/run.hpp"

namespace cordon {

// All that a sandbox is made from.
struct Blueprint {
    std::function<PolicySpec(const UserContext&)> load;  // may block, and is called on any thread
    UserContext caller;
    UserContext audited_as;  // whose audit log gets its runs
    Trace trace = [](std::string_view) {};
    Asker ask;  // may be null
    bool is_kept = false;
    // Null for the owner. It is given each resolved policy, on any thread, before anything is set up or
    // unlocked for it. It may narrow it, and throws to refuse it.
    std::function<void(Policy&)> vet;
    SecretValues
        secrets;  // those that the front end has unlocked; the rest come from the vault of `audited_as`
};

// Without starting anything. Throws BadPolicy.
Task<Policy> resolve_only(Engine* engine, Blueprint* blueprint, Scope scope);

class Sandbox : public std::enable_shared_from_this<Sandbox> {
public:
    // Resolves the policy and sets up every layer, or throws. Aborting `scope` gives up on a slow policy.
    static Task<std::shared_ptr<Sandbox>> open(Engine* engine, Blueprint blueprint, Scope scope);

    Sandbox(Engine& engine, Blueprint blueprint, PolicySpec spec, Policy policy);

    const Policy& policy() const { return policy_; }
    const std::string& digest() const { return digest_; }
    const Blueprint& blueprint() const { return blueprint_; }
    std::vector<std::string> describe() const { return enclosure_->describe(); }
    // What the policy lets through of a later caller's variables.
    Task<Environment> environment_for(Engine* engine, const UserContext* caller) const;

    // `log` hears of denials for as long as it lives.
    Task<std::shared_ptr<Run>> start(Command command, std::optional<std::chrono::milliseconds> timeout,
                                     std::shared_ptr<ViolationLog> log);
    // Keeps what a finished run has left running, until that ends or the sandbox closes.
    void adopt_leftovers(const std::shared_ptr<Run>& run);
    Task<> set_host_rules(std::vector<HostRule> allowed, std::vector<HostRule> denied);

    // Returns once every process inside is gone, and what they sent last has been passed on. The kernel
    // takes milliseconds to dismantle namespaces, which need not be waited for if they are `known_empty`.
    Task<> close(bool known_empty, std::chrono::seconds patience_with_peers);
    // Ends that wait.
    void cut_connections();
    // Returns once it has closed or died.
    Task<> ended() { return enclosure_->ended(); }

private:
    // With the backend that `spec` names.
    static Task<std::shared_ptr<Sandbox>> open_with(Engine* engine, Blueprint* blueprint,
                                                    const PolicySpec* spec, Scope scope);

    static Task<> answer_may_reach(std::shared_ptr<Sandbox> sandbox, std::string place, Fd answer);

    Engine* engine_;
    Blueprint blueprint_;
    PolicySpec spec_;
    Policy policy_;
    std::string digest_;
    SandboxLimits limits_;
    std::shared_ptr<Audience> audience_ = std::make_shared<Audience>();
    std::shared_ptr<proxy::Inspection> inspection_;  // null without secrets or request rules
    std::shared_ptr<Enclosure> enclosure_;
    std::unique_ptr<Network> network_;
    std::vector<std::weak_ptr<Run>> finished_runs_;  // that have left processes behind
};

}  // namespace cordon
