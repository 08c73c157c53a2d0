// Applies every kernel layer to the calling process, in the one order that is safe.
#pragma once

#include <sys/resource.h>

#include <optional>

#include "native-helper/confine/seccomp/program.hpp"
#include "native-helper/failure.hpp"
#include "proto/base/fd.hpp"
#include "proto/rules/path_rules.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon::helper {

struct Confinement {
    std::vector<PathRule> allow;  // canonical
    int landlock_abi = 0;         // 0 goes without
    bool mounts_hide_the_rest = false;
    int program = -1;                    // a handle on one that may be run wherever it is
    std::vector<FdMapping> descriptors;  // all others are closed
    seccomp::Program filter;
    std::vector<rlimit> resource_limits;  // for each resource in turn
    bool keeps_signals_in = true;
    // If the filter has a listener: where to send it, which is one of `descriptors`, and the key to get it
    // there.
    int handover = -1;
    uint64_t handover_key = 0;
};

// Bounds a broker, which is about to start a command under `confinement`, by what the policy grants.
Status confine_broker(const Confinement& confinement, const BrokerPolicy& policy, int proc);

// The part that a command outside every sandbox needs too: its descriptors and resource limits.
Status hand_over(Confinement& confinement);

// Adds a control::Layer bit to `applied` as each takes hold. On success the filter is in force, so the
// caller may only exec, write and exit.
std::optional<Failure> confine(Confinement& confinement, uint32_t& applied);

}  // namespace cordon::helper
