// Turns a sandbox's denials into violations, in order. That means looking up paths that a command chose,
// which can block, so it is done off the event loop.
#pragma once

#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/violations.hpp"
#include "orchestrator/engine/engine.hpp"

namespace cordon {

class Explainer : public std::enable_shared_from_this<Explainer> {
public:
    Explainer(Engine& engine, std::shared_ptr<Audience> audience, Trace trace)
        : engine_(&engine),
          audience_(std::move(audience)),
          trace_(std::move(trace)),
          progress_(engine.loop()) {}

    // `log` is that of the run that was denied. If that has ended, the runs after it are told.
    void add(CountedDenial denial, std::shared_ptr<const Policy> policy, std::weak_ptr<ViolationLog> log);
    // Returns once all that was added has been passed on, or a file system has kept that waiting for too
    // long.
    Task<> catch_up();

private:
    static Task<> drain(std::shared_ptr<Explainer> self);
    void deliver(std::optional<Violation> violation, const std::weak_ptr<ViolationLog>& log);

    Engine* engine_;
    std::shared_ptr<Audience> audience_;
    Trace trace_;
    std::shared_ptr<const Policy> policy_;
    std::vector<CountedDenial> waiting_;
    std::vector<std::weak_ptr<ViolationLog>> logs_;  // one for each of those
    uint64_t added_ = 0;
    uint64_t delivered_ = 0;
    std::optional<uint64_t> stuck_at_;  // so that one lookup that hangs is waited for only once
    Change progress_;
};

}  // namespace cordon
