// Starts a run's command as a confined child, in a process group of its own.
#pragma once

#include "native-helper/broker/core/broker.hpp"
#include "native-helper/supervisor/resources.hpp"
#include "proto/wire/control.hpp"
#include "proto/wire/helper_policy.hpp"

namespace cordon::helper {

// What all the runs of a sandbox have in common.
struct Setting {
    int proc = -1;
    pid_t supervisor = 0;
    std::optional<HelperPolicy> policy;  // none for excluded commands
    std::optional<BrokerPolicy> broker;
    broker::CreatedInside created;
};

// A command's seccomp filter. It can be made before the command is known.
struct Filter {
    bool keeps_signals_in = true;
    bool truncation_unguarded = false;
    uint64_t handover_key = 0;
    std::vector<seccomp::Verdict> verdicts;
    seccomp::Program program;
};

// For a setting with a policy, in the reaper that is to use it.
Result<Filter> make_filter(const Setting& setting, bool keeps_signals_in, bool truncation_unguarded);

struct Launch {
    pid_t pid = 0;
    uint32_t layers = 0;  // control::Layer bits, as the child applied them
    int landlock_abi = 0;
    int exec_errno = 0;
    ProcessLimit process_limit;
};

struct Equipment {
    std::vector<FdMapping> descriptors;
    int terminal = -1;
    int cgroup = -1;
    broker::Broker* broker = nullptr;  // is attached to the command
    std::optional<Filter> filter;      // is used if it suits the command
};

// Returns once the child has called exec or given up.
Result<Launch> launch_command(const Setting& setting, const control::Request& request, Equipment equipment);

}  // namespace cordon::helper
