// A policy in force, in which commands can be run. A one-off run opens one, uses it once and closes it.
#pragma once

#include "orchestrator/engine/network.hpp"
#include "orchestrator/engine/run.hpp"

namespace cordon {

class Sandbox {
public:
    // Resolves the policy and sets up every layer, or throws. `trace` hears of each decision.
    static Task<std::unique_ptr<Sandbox>> open(asio::io_context* loop, PolicySpec spec, Caller caller,
                                               Trace trace);

    Sandbox(asio::io_context& loop, Policy policy) : loop_(&loop), policy_(std::move(policy)) {}

    const Policy& policy() const { return policy_; }
    std::vector<std::string> describe() const { return enclosure_->describe(); }

    // The policy supplies the environment, the folder and the timeout.
    Task<std::unique_ptr<Run>> start(Command command);
    // Returns once every process inside is gone, and what they sent last has been passed on. The kernel
    // takes milliseconds to dismantle namespaces, which need not be waited for if they are `known_empty`.
    Task<> close(bool known_empty, std::chrono::seconds patience_with_peers);
    // Ends that wait.
    void cut_connections();
    // Adds what the sandbox as a whole has seen and left unguarded.
    void complete(RunResult& result, const std::vector<std::string>& argv) const;

private:
    asio::io_context* loop_;
    Policy policy_;
    std::shared_ptr<ViolationLog> log_ = std::make_shared<ViolationLog>();
    std::shared_ptr<Enclosure> enclosure_;
    std::unique_ptr<Network> network_;
};

}  // namespace cordon
