// A policy in force, in which commands can be run. A one-off run opens one, uses it once and closes it.
#pragma once

#include "orchestrator/engine/explainer.hpp"
#include "orchestrator/engine/holding.hpp"
#include "orchestrator/engine/network.hpp"
#include "orchestrator/engine/requester.hpp"
#include "orchestrator/engine/run.hpp"
#include "orchestrator/engine/signing.hpp"
#include "orchestrator/engine/watcher.hpp"
#include "orchestrator/engine/written_files.hpp"

namespace cordon {

struct ResolvedForRun;

// All that a sandbox is made from.
struct Blueprint {
    std::function<PolicySpec(const UserContext&)> load;  // may block, and is called on any thread
    Requester requester;
    Trace trace = [](std::string_view) {};
    Asker ask;  // may be null
    std::function<Task<std::optional<Answer>>(HostQuestion)>
        ask_user;             // likewise; the engine audits the answer
    std::string saved_stamp;  // of the saved rules, as they were last read
    bool is_kept = false;
    SecretValues secrets;  // those that the front end has unlocked; the rest come from the owner's vault
    // The same for two blueprints only if their `load`, requester and asking are. Empty if there is no
    // telling.
    std::string request;
};

// Without starting anything. Throws BadPolicy.
Task<Policy> resolve_only(Engine* engine, Blueprint* blueprint, Scope scope);

class Sandbox : public std::enable_shared_from_this<Sandbox> {
public:
    // Resolves the policy and sets up every layer, or throws. Aborting `scope` gives up on a slow policy.
    static Task<std::shared_ptr<Sandbox>> open(Engine* engine, Blueprint blueprint, Scope scope);

    Sandbox(Engine& engine, Blueprint blueprint, PolicySpec spec, Policy policy);

    // New host rules replace it, so whoever waits while using it takes a share.
    const Policy& policy() const { return *policy_; }
    std::shared_ptr<const Policy> shared_policy() const { return policy_; }
    const std::string& digest() const;
    const Blueprint& blueprint() const { return blueprint_; }
    const PolicySpec& spec() const { return spec_; }
    std::vector<std::string> describe() const { return enclosure_->describe(); }
    // Its key is empty if there is no state folder.
    const Workspace& workspace() const { return workspace_; }
    // Tells the runs that are going on, or else the next.
    std::function<void(const std::string&)> warner() const {
        return [audience = audience_](const std::string& text) { audience->warn(text); };
    }
    std::weak_ptr<Enclosure> enclosure() const { return enclosure_; }
    std::chrono::steady_clock::duration resolving_took() const { return resolving_took_; }
    // Null unless the policy holds changes.
    Holding* holding() const { return holding_.get(); }
    // Since the last command was started.
    WrittenFiles& written_files() { return written_files_; }
    // What the policy lets through of a later caller's variables.
    Task<Environment> environment_for(const UserContext* caller) const;

    // The names of those that it holds back for being secret.
    std::vector<std::string> withheld_from(const UserContext& caller) const;
    // From here on it has the hosts that it is given, whatever is saved.
    void stop_taking_saved_rules() { spec_.takes_saved_rules = false; }

    // `log` hears of denials for as long as it lives.
    Task<std::shared_ptr<Run>> start(Command command, std::optional<std::chrono::milliseconds> timeout,
                                     std::shared_ptr<ViolationLog> log);
    // Returns once the denials so far have reached their logs.
    Task<> await_explanations() { return explainer_->catch_up(); }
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
    // Null unless the policy is remembered, and nothing has changed since.
    static Task<std::shared_ptr<Sandbox>> open_as_remembered(Engine* engine, Blueprint* blueprint,
                                                             Scope scope);
    // With the backend that `spec` names. Without `known`, it resolves the policy.
    static Task<std::shared_ptr<Sandbox>> open_with(Engine* engine, Blueprint* blueprint,
                                                    const PolicySpec* spec, Scope scope,
                                                    ResolvedForRun* known = nullptr);

    Task<> open_network();
    void enter_workspace(Workspace workspace);
    void replace_policy(Policy policy);
    void renew_digest();

    static Task<> answer_may_reach(std::shared_ptr<Sandbox> sandbox, std::string place, Fd answer);

    // granting.cpp
    MoreHosts more_hosts();
    void follow_saved_hosts();
    void take_in_saved_hosts();
    static Task<std::optional<bool>> ask_user(std::weak_ptr<Sandbox> place, std::string target);
    void set_saved_hosts(const std::vector<HostRule>& saved);
    static Task<> complete_saved_hosts(std::shared_ptr<Sandbox> sandbox, std::vector<HostRule> saved,
                                       std::vector<HostRule> groups);

    Engine* engine_;
    Alarm next_look_;
    Blueprint blueprint_;
    PolicySpec spec_;
    std::shared_ptr<const Policy> opened_with_;  // which the enclosure points to
    std::shared_ptr<const Policy> policy_;
    std::shared_ptr<const Policy> digested_;
    mutable std::string digest_;  // of that one, once it is needed
    std::chrono::steady_clock::duration resolving_took_{};
    SandboxLimits limits_;
    std::shared_ptr<Audience> audience_ = std::make_shared<Audience>();
    std::shared_ptr<Explainer> explainer_;
    std::shared_ptr<proxy::Inspection> inspection_;  // null without secrets or request rules
    std::shared_ptr<Enclosure> enclosure_;
    Workspace workspace_;
    Fd home_in_use_;
    bool is_worth_remembering_ = false;
    std::shared_ptr<Holding> holding_;
    WrittenFiles written_files_;
    std::unique_ptr<Network> network_;
    std::unique_ptr<SigningFilter> signing_;
    std::vector<std::weak_ptr<Run>> finished_runs_;  // that have left processes behind
};

}  // namespace cordon
