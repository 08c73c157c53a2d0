// Audits where a sandbox's secrets are sent.
#pragma once

#include "orchestrator/audit/audit.hpp"

namespace cordon {

// A command decides how often, so only the 1st, 10th, 100th… use at each host gets a line.
class SecretUses {
public:
    explicit SecretUses(UserContext owner) : owner_(std::move(owner)) {}

    Status operator()(const std::string& name, const Target& target) {
        constexpr size_t most_hosts = 256;
        std::pair key(name, target.text());
        if (counts_.size() >= most_hosts && !counts_.contains(key)) key.second = "other hosts";
        Count& count = counts_[key];
        if (count.uses + 1 == count.next_line) {
            TRY(audit_decision(owner_, "secret", describe_requester("proxy", ::getpid()),
                               {"send", name, key.second, concat(count.next_line)}));
            count.next_line *= 10;
        }
        ++count.uses;
        return {};
    }

private:
    struct Count {
        uint64_t uses = 0;
        uint64_t next_line = 1;
    };

    UserContext owner_;
    std::map<std::pair<std::string, std::string>, Count> counts_;
};

}  // namespace cordon
