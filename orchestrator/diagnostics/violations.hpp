// What a run was denied, and what else the user should hear of. A command decides how much of it there
// is, so it is deduplicated and bounded.
#pragma once

#include <functional>
#include <memory>

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

class ViolationLog {
public:
    ViolationLog() = default;
    // Leaves out what `ignored` covers for this command line.
    ViolationLog(const IgnoredViolations& ignored, std::string_view command,
                 std::function<void(const Violation&)> on_first, std::string tool = {});

    void add(Violation violation);
    void warn(const std::string& message);
    void report(RunResult& result) const;

private:
    std::vector<std::string> ignored_targets_;
    std::function<void(const Violation&)> on_first_;
    std::string tool_;
    std::vector<Violation> violations_;
    size_t dropped_ = 0;
    std::vector<std::string> warnings_;
};

// A connection cannot be traced to one run, so what a sandbox notices goes to all that are going on, or
// else to the next.
class Audience {
public:
    void join(const std::shared_ptr<ViolationLog>& log);
    void add(const Violation& violation);
    void warn(const std::string& message);

private:
    std::vector<std::shared_ptr<ViolationLog>> listening();

    std::vector<std::weak_ptr<ViolationLog>> logs_;
    std::shared_ptr<ViolationLog> unheard_ = std::make_shared<ViolationLog>();
};

}  // namespace cordon
