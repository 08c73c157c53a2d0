// Each layer of Linux, tried on its own.
#pragma once

#include "orchestrator/diagnostics/doctor/facts.hpp"

namespace cordon::doctor {

Surroundings read_surroundings();
// Those of cgroup v2 that limits need, as offered to this process's cgroup.
std::vector<std::string> read_offered_controllers();

void try_namespaces(LinuxFacts& facts);
void try_confinement(LinuxFacts& facts);

}  // namespace cordon::doctor
