// A policy in force, in which commands can be run. A one-off run opens one, uses it once and closes it.
#pragma once

#include "orchestrator/engine/run.hpp"

namespace cordon {

class Sandbox {
public:
    // Resolves the policy and sets up every layer, or throws.
    static Task<std::unique_ptr<Sandbox>> open(asio::io_context* loop, PolicySpec spec, Caller caller);

    Sandbox(asio::io_context& loop, Policy policy) : loop_(&loop), policy_(std::move(policy)) {}

    const Policy& policy() const { return policy_; }
    std::vector<std::string> describe() const { return enclosure_->describe(); }

    // The policy supplies the environment, the folder and the timeout.
    Task<std::unique_ptr<Run>> start(Command command);
    // Returns once every process inside is gone.
    Task<> close() { return enclosure_->close(); }

private:
    asio::io_context* loop_;
    Policy policy_;
    std::unique_ptr<Enclosure> enclosure_;
};

}  // namespace cordon
