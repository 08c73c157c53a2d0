#include "orchestrator/engine/run_limits.hpp"

#include <csignal>

#include "orchestrator/support/failure.hpp"

namespace cordon {
namespace {

Violation limit_reached(const char* wanted, const char* key, uint64_t value, size_t count = 1) {
    return {DenialKind::limit,
            wanted,
            {Reason::limit, {key, concat(value)}},
            {Remedy::raise_limit, concat("limits.", key)},
            count};
}

// 0 stands for none.
uint64_t tighter(uint64_t one, uint64_t other) {
    return one == 0 || other == 0 ? one + other : std::min(one, other);
}

// The kernel counts in ticks.
// The kernel enforces the limit by counting ticks, which on a busy machine run ahead of the time that it
// reports.
bool ran_out_of_cpu(const RunResult& result, uint64_t seconds) {
    return result.signal == SIGKILL && !result.kill_reason &&
           result.usage.cpu >= std::chrono::milliseconds(seconds * 750);
}

}  // namespace

RunLimits::RunLimits(SandboxLimits limits, std::optional<std::chrono::milliseconds> timeout)
    : limits_(std::move(limits)) {
    if (const std::optional<uint64_t> percent = limits_.left_to_rlimits.cpu_percent) {
        if (!timeout) {
            throw Failure(
                R"("limits.cpuPercent" needs a delegated cgroup, or a timeout to take its share of; )",
                "add --timeout, or run `cordon service install`");
        }
        constexpr uint64_t per_second = uint64_t{100} * 1000;
        cpu_seconds_ = (static_cast<uint64_t>(timeout->count()) * *percent + per_second - 1) / per_second;
    }
    if (!limits_.group) return;
    own_ = std::make_unique<cgroup::Group>(limits_.group->path(), "run");
    // Half a build is of no use, and would hide why it failed.
    if (limits_.wanted.memory_bytes && !limits_.left_to_rlimits.memory_bytes) {
        or_throw(own_->set("memory.oom.group", "1"));
    }
    forks_refused_before_ = limits_.group->get("pids.events", "max");
}

void RunLimits::impose(control::Request& request, std::vector<Fd>& fds) const {
    request.most_memory = tighter(limits_.left_to_rlimits.memory_bytes.value_or(0),
                                  limits_.wanted.process_memory_bytes.value_or(0));
    request.most_processes = limits_.left_to_rlimits.processes.value_or(0);
    request.most_cpu_seconds = tighter(cpu_seconds_, limits_.wanted.process_cpu_seconds.value_or(0));
    request.has_cgroup = own_ != nullptr;
    if (own_) fds.push_back(own_->entrance());
}

void RunLimits::kill_all() const {
    if (own_) std::ignore = own_->set("cgroup.kill", "1");
}

void RunLimits::account(RunResult& result) const {
    if (!limits_.wanted.restrict_resources()) return;
    const Limits& left = limits_.left_to_rlimits;
    result.enforcement.limits =
        !own_ || left.memory_bytes || left.processes || left.cpu_percent ? "rlimit" : "cgroup";
    std::vector<Gap>& gaps = result.enforcement.gaps;
    if (left.memory_bytes) {
        gaps.push_back({Gap::memory_by_rlimit});
    }
    if (left.processes) gaps.push_back({Gap::forks_unreported});
    if (left.cpu_percent) {
        gaps.push_back({Gap::cpu_by_rlimit, {concat(cpu_seconds_)}});
        if (ran_out_of_cpu(result, cpu_seconds_)) {
            result.violations.push_back(limit_reached("more CPU time", "cpuPercent", *left.cpu_percent));
        }
    }
    if (const auto most = limits_.wanted.process_cpu_seconds; most && ran_out_of_cpu(result, *most)) {
        result.violations.push_back(limit_reached("more CPU time", "processCpuSeconds", *most));
    }
    if (own_) account_for_cgroup(result);
}

void RunLimits::account_for_cgroup(RunResult& result) const {
    result.usage.cpu = std::chrono::microseconds(own_->get("cpu.stat", "usage_usec"));
    // From Linux 5.19.
    if (const uint64_t peak = own_->get("memory.peak"); peak != 0) result.usage.peak_memory = peak;
    if (own_->get("memory.events", "oom_kill") > 0) {
        if (!result.kill_reason) result.kill_reason = KillReason::oom;
        if (const std::optional<uint64_t> most = limits_.wanted.memory_bytes) {
            result.violations.push_back(limit_reached("more memory", "memoryBytes", *most));
        }
    }
    // Older kernels count where the fork was tried, newer ones where the limit is.
    const uint64_t refused = std::max(own_->get("pids.events", "max"),
                                      limits_.group->get("pids.events", "max") - forks_refused_before_);
    if (refused > 0 && limits_.wanted.processes) {
        result.violations.push_back(
            limit_reached("another process", "processes", *limits_.wanted.processes, refused));
    }
}

}  // namespace cordon
