// Finds the facts out.
#pragma once

#include "orchestrator/diagnostics/doctor/facts.hpp"
#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::doctor {

// Fills in `program`, `kernel` and `backends`.
void gather_from_linux(Facts& facts, const UserContext& caller);

// Has `program` run a command under that backend, with the default policy, in a folder made for it.
BackendFacts try_backend(const std::string& name, const std::string& program, const UserContext& caller);

DaemonFacts try_daemon(const UserContext& caller);

// Defined in a file that the build writes.
extern const char* const recorded_helper_digest;

}  // namespace cordon::doctor
