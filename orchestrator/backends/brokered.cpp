#include "orchestrator/backends/brokered.hpp"

namespace cordon {

void share_processes(const Policy& policy, BrokerPolicy& broker, std::vector<Gap>& gaps) {
    if (broker.mode.has_own_processes()) broker.mode.namespaces = BrokerMode::Namespaces::all_but_pid;
    // Threads are named, and debuggers work, by writing here. Root also owns the kernel's own files.
    broker.reach.push_back({"/proc", policy.caller_is_root ? Access::read : Access::readwrite, {}});
    gaps.push_back({Gap::no_pid_namespace});
}

std::vector<Gap> gaps_of_any_broker(const Policy& policy) {
    std::vector<Gap> gaps;
    if (policy.broker.mode.guards() && policy.broker_lock.empty()) {
        gaps.push_back({Gap::no_shared_lock});
    }
    for (const std::string& path : policy.hard_linked) {
        gaps.push_back({Gap::hard_links, {quote(path)}});
    }
    return gaps;
}

std::string supervisors_input(const HelperPolicy& helper, const BrokerPolicy* broker) {
    return concat(to_text(to_json(helper)), "\n", broker != nullptr ? to_text(to_json(*broker)) : "");
}

}  // namespace cordon
