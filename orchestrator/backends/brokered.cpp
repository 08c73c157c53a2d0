#include "orchestrator/backends/brokered.hpp"

namespace cordon {

void share_processes(const Policy& policy, BrokerPolicy& broker, std::vector<std::string>& gaps) {
    broker.own_processes = false;
    broker.opens_for_reading = true;
    // Threads are named, and debuggers work, by writing here. Root also owns the kernel's own files.
    broker.reach.push_back({"/proc", policy.caller_is_root ? Access::read : Access::readwrite, {}});
    gaps.emplace_back(
        "no pid namespace: the numbers and owners of the host's processes can be listed, and a signal could "
        "reach one that has just taken over its target's number");
}

std::vector<std::string> gaps_of_any_broker(const Policy& policy) {
    std::vector<std::string> gaps;
    if (policy.broker.guards && policy.broker_lock.empty()) {
        gaps.emplace_back(
            "there is no runtime or state folder for the brokers' lock, so another sandbox could race this "
            "one's checks");
    }
    for (const std::string& path : policy.hard_linked) {
        gaps.push_back(concat(quote(path), " has other hard links, which are not guarded"));
    }
    return gaps;
}

std::string supervisors_input(const HelperPolicy& helper, const BrokerPolicy* broker) {
    return concat(to_text(to_json(helper)), "\n", broker != nullptr ? to_text(to_json(*broker)) : "");
}

}  // namespace cordon
