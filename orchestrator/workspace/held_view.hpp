// What one sandbox is to be shown of its workspace's held changes.
#pragma once

#include "orchestrator/backends/held_mount.hpp"
#include "orchestrator/workspace/held_orders.hpp"

namespace cordon {

struct HeldView {
    holding::Answer answer;  // its entries have no mount numbers yet
    std::vector<HeldMount> mounts;
    uint64_t generation = 0;
    std::string index;  // as HeldStore::peek gives it
};

// Carries the order out, and gets the host ready for the mounts. Only trouble with the store as a whole
// throws.
HeldView view_after(const holding::Order& order, const Workspace& workspace, const Policy& policy);

// What git's settings name on the host, if the sandbox may see other ones.
GitTargets hosts_git_targets(const holding::Table& table, const BrokerPolicy& policy);

}  // namespace cordon
