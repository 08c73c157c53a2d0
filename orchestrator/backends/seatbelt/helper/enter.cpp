#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "native-helper/executable.hpp"
#include "native-helper/file_calls.hpp"
#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/backends/seatbelt/protocol.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/platform.hpp"
#include "proto/wire/control.hpp"

namespace cordon::seatbelt {
namespace {

// Returns where progress_fd is now.
int place_descriptors(const control::Request& request) {
    std::vector<FdMapping> mappings;
    mappings.reserve(request.passed_fds.size() + request.terminal_fds.size() + 1);
    for (const int number : request.passed_fds) {
        mappings.push_back({first_passed_fd + static_cast<int>(mappings.size()), number});
    }
    for (const int number : request.terminal_fds) mappings.push_back({terminal_fd, number});
    int progress = STDERR_FILENO + 1;
    while (std::ranges::count(mappings, progress, &FdMapping::to) > 0) ++progress;
    mappings.push_back({progress_fd, progress});
    if (!remap_descriptors(mappings) || ::fcntl(progress, F_SETFD, FD_CLOEXEC) != 0) {
        // There is no telling which descriptor is the engine's now. It sees that nothing was entered.
        ::_exit(1);
    }
    return progress;
}

void take_limits(const control::Request& request) {
    for (size_t i = 0; 2 * i + 1 < request.resource_limits.size(); ++i) {
        rlimit own{};
        if (::getrlimit(static_cast<int>(i), &own) != 0) continue;
        // Where the caller has more than the engine, the command makes do with the engine's.
        const rlimit wanted{std::min<rlim_t>(request.resource_limits[2 * i], own.rlim_max),
                            std::min<rlim_t>(request.resource_limits[2 * i + 1], own.rlim_max)};
        ::setrlimit(static_cast<int>(i), &wanted);
    }
    ::setpriority(PRIO_PROCESS, 0, request.niceness);
    if (request.most_cpu_seconds == 0) return;
    rlimit cpu{};
    ::getrlimit(RLIMIT_CPU, &cpu);
    cpu.rlim_cur = cpu.rlim_max = std::min<rlim_t>(cpu.rlim_cur, request.most_cpu_seconds);
    if (::setrlimit(RLIMIT_CPU, &cpu) != 0) throw Failure(os_error("cannot limit CPU time"));
}

}  // namespace

void enter(bool must_be_confined) {
    int progress = progress_fd;
    try {
        if (must_be_confined && !is_confined()) throw Failure("sandbox-exec did not confine it");
        const control::Request request =
            or_throw(control::decode_request(or_throw(read_all(request_fd, control::request_limit))));
        if (request.argv.empty()) throw Failure("a run request lacks its command");
        if (::chdir(request.folder.c_str()) != 0)
            throw Failure(os_error("cannot enter ", quote(request.folder)));
        ::umask(static_cast<mode_t>(request.umask));
        helper::Executable executable(request.argv, request.environment);
        progress = place_descriptors(request);
        take_limits(request);
        for (int number = 1; number <= platform::last_ordinary_signal(); ++number) {
            if ((request.ignored_signals >> static_cast<unsigned>(number - 1) & 1U) != 0) {
                (void)::signal(number, SIG_IGN);
            }
        }
        or_throw(write_all(progress, concat(entered)));
        if (request.is_helper && !request.argv.front().empty()) {
            ::close(progress);
            ::_exit(helper::serve_file_call(request.argv.back()));
        }
        (void)write_all(progress, concat(executable.exec()));
    } catch (const Failure& failure) {
        (void)write_all(progress, concat(refused, failure.what()));
    }
}

}  // namespace cordon::seatbelt
