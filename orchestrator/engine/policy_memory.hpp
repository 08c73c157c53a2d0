// Resolved policies, each kept for as long as nothing that it was made from has changed.
#pragma once

#include <atomic>
#include <list>

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/support/async.hpp"
#include "orchestrator/support/watch_reads.hpp"

namespace cordon {

struct SpecAndPolicy {
    PolicySpec spec;
    Policy policy;
};

struct RememberedPolicy {
    SpecAndPolicy resolved;
    IsUnchanged is_unchanged;  // to be asked before each use
    std::atomic<bool> was_used = false;
};

class PolicyMemory {
public:
    PolicyMemory(asio::io_context& loop, std::chrono::seconds idle_limit)
        : loop_(&loop), idle_limit_(idle_limit) {}

    // Null if there is none. `request` is all that the policy is made from, but for files.
    std::shared_ptr<RememberedPolicy> find(const std::string& request) const;
    // After a run, which may have changed what its policy was made from. `resolve` is called on any thread.
    void refresh(const std::string& request, std::function<SpecAndPolicy()> resolve);

private:
    struct Entry;
    static Task<> renew(asio::io_context* loop, std::shared_ptr<Entry> entry,
                        std::function<SpecAndPolicy()> resolve);

    asio::io_context* loop_;
    std::chrono::seconds idle_limit_;
    std::list<std::shared_ptr<Entry>> entries_;  // the least recently used first
};

}  // namespace cordon
