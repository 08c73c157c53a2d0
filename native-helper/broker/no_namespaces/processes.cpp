#include "native-helper/broker/no_namespaces/processes.hpp"

#include <fcntl.h>

#include <cstdlib>

#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/crew.hpp"
#include "native-helper/supervisor/children.hpp"
#include "proto/base/folders.hpp"

namespace cordon::helper::broker {
namespace {

constexpr int longest_ancestry = 4096;
constexpr int most_looks = 4;

pid_t number_in(std::string_view name) {
    const bool is_number = name.size() < 10 && name.find_first_not_of("0123456789") == std::string_view::npos;
    return is_number ? static_cast<pid_t>(std::strtol(std::string(name).c_str(), nullptr, 10)) : 0;
}

// The number is in a register, so it cannot change once it has been judged.
Reply let_through(const Request& request, Standing standing, bool is_probe) {
    if (standing == Standing::inside) return Reply::proceed();
    if (standing == Standing::outside && !is_probe) {
        request.context->reporter.report(
            {DenialKind::syscall, std::string(request.name), {Reason::outside_process}}, &request.caller);
    }
    return Reply::failure(standing == Standing::outside ? EPERM : ESRCH);
}

}  // namespace

Standing standing_of(const Request& request, pid_t pid) {
    if (pid == request.caller.thread()) return Standing::inside;
    // An ancestor can end while it is being looked at.
    for (int attempt = 0; attempt < most_looks; ++attempt) {
        if (::getpgid(pid) < 0) return Standing::absent;
        pid_t at = pid;
        for (int step = 0; step < longest_ancestry && at > 1; ++step) {
            at = parent_of_process(AT_FDCWD, at);
            // Should the supervisor die, its number can become a stranger's.
            if (at == ::getpid() || (at == request.context->supervisor && at == ::getppid()))
                return Standing::inside;
        }
        if (at != 0) break;
    }
    return Standing::outside;
}

Standing standing_of_group(const Request& request, pid_t group) {
    if (::getpgid(group) == group) return standing_of(request, group);
    const Result<std::vector<FolderEntry>> processes = list_folder(".");
    for (const FolderEntry& process : processes.or_empty()) {
        const pid_t pid = number_in(process.name);
        if (pid <= 0 || ::getpgid(pid) != group) continue;
        if (const Standing standing = standing_of(request, pid); standing != Standing::absent)
            return standing;
    }
    return Standing::absent;
}

pid_t process_named_by(std::string_view path) {
    constexpr std::string_view start = "/proc/";
    if (!path.starts_with(start)) return 0;
    path.remove_prefix(start.size());
    return number_in(path.substr(0, path.find('/')));
}

Reply act_on_process(const Request& request) {
    // The kernel refuses these, or takes them for the caller.
    if (request.target <= 0) return Reply::proceed();
    return let_through(request, standing_of(request, request.target), false);
}

// For limits and priorities. The filter shields the broker by its number, and cannot know its crew's.
Reply adjust_process(const Request& request) {
    const pid_t target = request.target;
    if (crew::has_thread(target)) return let_through(request, Standing::outside, false);
    if (!request.mode().has_own_processes() || target <= 0) return act_on_process(request);
    // A number that is no process's or group's could be the crew's by the time that the kernel looks.
    const bool is_free = ::getpgid(target) < 0 && ::kill(-target, 0) != 0 && errno == ESRCH;
    return is_free ? Reply::failure(ESRCH) : Reply::proceed();
}

Reply signal_processes(const Request& request) {
    const pid_t target = request.target;
    if (target == 0) return Reply::proceed();
    const Standing standing = target > 0                            ? standing_of(request, target)
                              : target == -1 || target == INT32_MIN ? Standing::outside
                                                                    : standing_of_group(request, -target);
    return let_through(request, standing, static_cast<int>(request.rest[0]) == 0);
}

// A tree that keeps leaving its group could outrun being killed. This way it cannot, once we stop answering.
Reply leave_group(const Request& /*request*/) {
    return Reply::proceed();
}

}  // namespace cordon::helper::broker
