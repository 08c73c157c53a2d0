#include "orchestrator/engine/engine.hpp"

#include <sys/resource.h>
#include <sys/stat.h>

#include "orchestrator/support/platform.hpp"

namespace cordon {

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
