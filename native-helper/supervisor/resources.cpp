#include "native-helper/supervisor/resources.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/sysinfo.h>
#include <sys/wait.h>

#include <cstdlib>

namespace cordon::helper {
namespace {

// The supervisor and the reaper count too.
constexpr rlim_t own_processes = 2;

// Only trying tells, as /proc does not show those in other containers.
rlim_t users_threads() {
    rlim_t count = 0;
    for (rlim_t step = rlim_t{1} << 22U; step > 0; step /= 2) {
        if (!can_fork_under(count + step)) count += step;
    }
    return count;
}

// At least as many as the user has. A container can have a /proc/loadavg of its own, and sysinfo wraps
// around.
rlim_t count_all_threads(int proc) {
    const Fd file(::openat(proc, "loadavg", O_RDONLY | O_CLOEXEC));
    const std::string load = read_all(file.get(), 256).or_empty();
    struct sysinfo machine{};
    ::sysinfo(&machine);
    return std::max<rlim_t>(std::strtoul(&load[load.find('/') + 1], nullptr, 10), machine.procs);
}

}  // namespace

bool can_fork_under(rlim_t limit) {
    rlimit before{};
    ::getrlimit(RLIMIT_NPROC, &before);
    const rlimit trial{std::min(limit, before.rlim_max), before.rlim_max};
    ::setrlimit(RLIMIT_NPROC, &trial);
    const pid_t pid = ::fork();
    if (pid == 0) ::_exit(0);
    ::setrlimit(RLIMIT_NPROC, &before);
    if (pid > 0) ::waitpid(pid, nullptr, 0);
    return pid > 0;
}

Result<ProcessLimit> process_limit_for(const control::Request& request, bool has_user_namespace, int proc) {
    if (request.most_processes == 0) {
        // Counting the user's would take longer than the start of a sandbox.
        const uint64_t most = request.usual_most_processes;
        return ProcessLimit{most, most + (has_user_namespace ? own_processes : count_all_threads(proc))};
    }
    // The kernel exempts the real root, whom a user namespace makes hard to tell from a mapped one.
    if (::getuid() == 0 && can_fork_under(0)) {
        return error(R"("limits.processes" does not bind root without a delegated cgroup; )",
                     "run as an ordinary user, or through the systemd service");
    }
    return ProcessLimit{request.most_processes,
                        request.most_processes + (has_user_namespace ? own_processes : users_threads())};
}

Result<std::vector<rlimit>> resource_limits_for(const control::Request& request, ProcessLimit processes) {
    std::vector<rlimit> limits(RLIM_NLIMITS);
    const auto lower = [&](size_t resource, rlim_t most) {
        rlimit& limit = limits[resource];
        limit = {std::min(limit.rlim_cur, most), std::min(limit.rlim_max, most)};
    };
    for (size_t resource = 0; resource < limits.size(); ++resource) {
        if (::getrlimit(static_cast<int>(resource), &limits[resource]) != 0) return os_error("getrlimit");
        if (2 * resource + 1 >= request.resource_limits.size()) continue;
        const rlim_t own_most = limits[resource].rlim_max;
        limits[resource] = {request.resource_limits[2 * resource], request.resource_limits[2 * resource + 1]};
        lower(resource, own_most);
    }
    // Not the address space, of which runtimes reserve far more than they use.
    if (request.most_memory != 0) lower(RLIMIT_DATA, request.most_memory);
    if (request.most_cpu_seconds != 0) lower(RLIMIT_CPU, request.most_cpu_seconds);
    if (processes.most != 0) lower(RLIMIT_NPROC, processes.resource_limit);
    return limits;
}

Status take_callers_share(const control::Request& request, int cgroup) {
    if (cgroup >= 0 && ::write(cgroup, "0", 1) != 1) return os_error("cannot join the run's cgroup");
    // Where the caller has more than the engine, the command makes do with the engine's.
    ::setpriority(PRIO_PROCESS, 0, request.niceness);
    if (!request.affinity.empty()) {
        cpu_set_t allowed{};
        request.affinity.copy(reinterpret_cast<char*>(&allowed), sizeof allowed);
        ::sched_setaffinity(0, sizeof allowed, &allowed);
    }
    return {};
}

}  // namespace cordon::helper
