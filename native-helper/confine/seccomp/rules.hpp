// From a policy to a verdict for each syscall.
#pragma once

#include <linux/seccomp.h>

#include <optional>

#include "native-helper/confine/seccomp/program.hpp"
#include "proto/wire/helper_policy.hpp"

namespace cordon::helper::seccomp {

// A call that goes to the broker if the policy allows it and all the tests hold.
struct Diversion {
    std::string_view name;
    std::vector<Test> all_of;
};

// What the filter has to make up for, given the other layers.
struct Surroundings {
    Sockets sockets = Sockets::none;
    // Landlock cannot refuse truncation, and no read-only mount does it instead.
    bool truncation_unguarded = false;
    // Nothing keeps a debugger to the command's own processes.
    bool tracing_unguarded = false;
    // The processes that the command must leave alone. Empty if there is no supervisor.
    std::vector<uint32_t> supervisors;
    // Other runs come and go there, with reapers that cannot be listed.
    bool has_other_runs = false;
    // The user's and the group's, where the command can have no other.
    std::optional<std::pair<uint32_t, uint32_t>> ids;

    // For want of namespaces.
    bool signals_unscoped = false;  // the host's processes are in reach, and Landlock does not help
    bool shares_processes = false;
    bool shares_network = false;
    bool shares_devices_and_ipc = false;

    std::vector<Diversion> diversions;
    // The broker judges files and unix sockets, and answers what is refused so that it can report it.
    bool broker_guards = false;
    // Read-only mounts keep a change of a file's times to the writable trees.
    bool mounts_bound_times = false;
    // If not 0, sendmsg with this as its sixth argument is allowed: the listener must get out from under the
    // filter.
    uint64_t handover_key = 0;
};

enum class Refusal : uint8_t { none, always, unlisted };

// Why a call was sent to the broker. The notification does not say.
Refusal refusal_of(const std::vector<Verdict>& verdicts, const seccomp_data& call);
// Its name, and what about its arguments is likely to matter.
std::string describe(const seccomp_data& call);

Result<std::vector<Verdict>> decide_calls(const SyscallPolicy& policy, const Surroundings& surroundings,
                                          Architecture architecture);
Result<Program> build_filter(const SyscallPolicy& policy, const Surroundings& surroundings,
                             Architecture architecture);

}  // namespace cordon::helper::seccomp
