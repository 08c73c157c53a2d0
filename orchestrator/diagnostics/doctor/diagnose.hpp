// From facts to causes and fixes. Nothing here touches the machine.
#pragma once

#include "orchestrator/diagnostics/doctor/facts.hpp"

namespace cordon::doctor {

enum class Verdict : uint8_t {
    ok,
    note,     // optional and absent, or not tried
    warning,  // runs go on, with less
    failed,
};

struct Finding {
    std::string name;
    Verdict verdict = Verdict::ok;
    std::string detail;  // what was seen
    std::string cause;
    std::string fix;
};

struct Diagnosis {
    std::vector<Finding> findings;
    std::vector<std::string> working_backends;  // strongest first
};

Diagnosis diagnose(const Facts& facts);

// Its parts. What the bwrap backend alone needs, and what every Linux backend does:
std::vector<Finding> diagnose_namespaces(const LinuxFacts& facts, const std::string& program);
std::vector<Finding> diagnose_confinement(const LinuxFacts& facts);

// Whether a seccomp filter that this process inherited is what refused it.
bool was_filtered(const Attempt& attempt, const Surroundings& here);
// For such a refusal of `calls`.
Finding blame_filter(Finding finding, const std::string& calls, const Surroundings& here);

}  // namespace cordon::doctor
