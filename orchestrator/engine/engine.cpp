#include "orchestrator/engine/engine.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include <charconv>

#include "orchestrator/backends/spares.hpp"
#include "orchestrator/engine/policy_memory.hpp"
#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon {
namespace {

// A spare keeps its workspace's file system busy, so it is not kept for long.
std::chrono::seconds idle_limit_of_spares() {
    const std::string chosen = UserContext::of_this_process().variable("CORDON_WARM_SECONDS").value_or("30");
    uint16_t seconds = 0;
    const auto [end, failure] = std::from_chars(chosen.data(), chosen.data() + chosen.size(), seconds);
    if (failure != std::errc() || end != chosen.data() + chosen.size()) {
        throw Failure("CORDON_WARM_SECONDS is ", quote(chosen), ", but must be a whole number up to 65535");
    }
    return std::chrono::seconds(seconds);
}

}  // namespace

control::Request inheritance_of_this_process() {
    control::Request request;
    request.umask = ::umask(0);
    ::umask(request.umask);
    for (int resource = 0; resource < RLIM_NLIMITS; ++resource) {
        rlimit limit{};
        if (::getrlimit(resource, &limit) != 0) break;
        request.resource_limits.insert(request.resource_limits.end(), {limit.rlim_cur, limit.rlim_max});
    }
    request.niceness = ::getpriority(PRIO_PROCESS, 0);
    request.affinity = platform::own_affinity();
    return request;
}

Engine::Engine(asio::io_context& loop, Serving serving) : loop_(&loop), serving_(serving) {
    if (serving == Serving::many_runs) {
        if (const std::chrono::seconds limit = idle_limit_of_spares(); limit.count() > 0) {
            keep_spares(loop, limit);
            memory_ = std::make_shared<PolicyMemory>(loop, limit);
        }
    }
    // A sandbox may have more connections than the usual soft limit has descriptors.
    rlimit limit{};
    if (::getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        // macOS says that there is no most, and refuses more than this.
        constexpr rlim_t most_on_macos = 10240;
        limit.rlim_cur =
            limit.rlim_max == RLIM_INFINITY ? std::max(limit.rlim_cur, most_on_macos) : limit.rlim_max;
        ::setrlimit(RLIMIT_NOFILE, &limit);
    }
}

const cgroup::Delegation* Engine::delegation() {
    if (!delegation_) delegation_ = cgroup::Delegation::claim();
    return delegation_->get();
}

}  // namespace cordon
