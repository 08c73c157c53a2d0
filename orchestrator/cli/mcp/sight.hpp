// What the model may be shown of the workspace's stores, which lie outside the sandbox. Pure.
#pragma once

#include "orchestrator/policy/policy.hpp"

namespace cordon::cli::mcp {

class Sight {
public:
    // The policy must outlive it.
    explicit Sight(const Policy& policy) : policy_(&policy), guard_(policy.broker) {}

    // Whether a command would read there what the host has. `path` is canonical.
    bool reaches(std::string_view path) const;
    // For a result's held paths, some of which a run beside it may have made.
    void keep_visible(std::vector<std::string>& paths, std::string_view workspace) const;

private:
    const Policy* policy_;
    Guard guard_;
};

}  // namespace cordon::cli::mcp
