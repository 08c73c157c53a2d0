// What a sandbox's mounts stood on when they were made. While all of it holds, carrying out the same plan
// again would give the same sandbox.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"
#include "proto/base/fd.hpp"

namespace cordon::bwrap {

class Snapshot {
public:
    // To be made before the programs are started.
    explicit Snapshot(std::vector<std::string> programs);

    // `inside` is the finished sandbox's root and its mountinfo. False if it is out of date already.
    bool complete(std::vector<Fd> inside, const Plan& plan);
    // To be asked once.
    bool holds(const Plan& plan) const;

private:
    // Of each mount, on the host's side and on the sandbox's. Nothing if any is amiss.
    std::optional<std::vector<uint64_t>> identities(const Plan& plan) const;

    std::vector<std::string> programs_;
    std::vector<uint64_t> versions_;
    Fd hosts_mounts_;
    Fd root_;
    Fd own_mounts_;
    std::optional<std::vector<uint64_t>> identities_;
};

}  // namespace cordon::bwrap
