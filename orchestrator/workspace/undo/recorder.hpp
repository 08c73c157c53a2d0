// The process that saves, for one run, what the run's broker is about to destroy. It lives outside the
// sandbox, reads the tree and writes only the store. It outlives a cordon that is killed, to end its step.
#pragma once

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/workspace/undo/outcome.hpp"
#include "orchestrator/workspace/workspace.hpp"
#include "proto/base/fd.hpp"

namespace cordon::undo {

struct Channels {
    Fd requests, notes;  // from the broker, as wire/recording.hpp describes
    // Any packet from the engine asks to end the step. To the engine goes a Report, then and at the end, and
    // when the first change of a step cannot be saved.
    Fd engine;
    bool awaits_engine = false;  // no pause ends a step until the engine has asked once
};

// In a process of its own. Returns the exit code, once the broker is gone. For `continued_step`,
// which may be 0, see sequel.hpp.
int record(Channels channels, const Workspace& workspace, const Policy& policy,
           std::vector<std::string> command, std::string author, uint64_t continued_step);

}  // namespace cordon::undo
