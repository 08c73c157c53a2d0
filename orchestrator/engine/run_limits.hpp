// Holds one run to its sandbox's limits, by cgroup or else by rlimits, and says how it fared.
#pragma once

#include "orchestrator/backends/cgroup.hpp"
#include "orchestrator/diagnostics/result.hpp"
#include "proto/wire/control.hpp"

namespace cordon {

struct SandboxLimits {
    Limits wanted;
    std::shared_ptr<cgroup::Group> group;  // may be null
    Limits left_to_rlimits;
};

class RunLimits {
public:
    // Throws if a limit cannot be enforced.
    RunLimits(SandboxLimits limits, std::optional<std::chrono::milliseconds> timeout);

    // Adds to `fds` if there is a cgroup to join.
    void impose(control::Request& request, std::vector<Fd>& fds) const;
    // Does nothing without a cgroup, or before Linux 5.14.
    void kill_all() const;
    void account(RunResult& result) const;

private:
    void account_for_cgroup(RunResult& result) const;

    SandboxLimits limits_;
    std::unique_ptr<cgroup::Group> own_;
    uint64_t cpu_seconds_ = 0;
    uint64_t forks_refused_before_ = 0;
};

}  // namespace cordon
