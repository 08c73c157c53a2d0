// What a sandbox was denied, and what else the user should hear of. A command decides how much of it
// there is, so it is deduplicated and bounded.
#pragma once

#include "orchestrator/engine/result.hpp"
#include "orchestrator/policy/spec.hpp"

namespace cordon {

class ViolationLog {
public:
    void add(Violation violation);
    void warn(const std::string& message);

    // Adds them to a result, less those that `ignored` covers for this command line.
    void report(RunResult& result, const IgnoredViolations& ignored, std::string_view command) const;

private:
    std::vector<Violation> violations_;
    size_t dropped_ = 0;
    std::vector<std::string> warnings_;
};

}  // namespace cordon
