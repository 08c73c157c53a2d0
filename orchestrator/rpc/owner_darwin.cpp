#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cstdlib>

#include "orchestrator/rpc/owner.hpp"
#include "orchestrator/support/sandbox_check_darwin.hpp"

namespace cordon::rpc {

// A profile counts as a filter.
Result<Standing> Standing::of(std::string_view pid) {
    const auto number = pid == "self" ? ::getpid() : static_cast<pid_t>(std::atol(std::string(pid).c_str()));
    const int confined = ::sandbox_check(number, nullptr, 0);
    if (confined < 0) return os_error("cannot tell whether process ", pid, " is in a sandbox");
    return Standing{1, confined == 0 ? 0U : 1U};
}

Result<pid_t> verify_user(int socket) {
    uid_t user = 0;
    gid_t group = 0;
    pid_t pid = 0;
    socklen_t size = sizeof pid;
    if (::getpeereid(socket, &user, &group) != 0 ||
        ::getsockopt(socket, SOL_LOCAL, LOCAL_PEERPID, &pid, &size) != 0) {
        return os_error("it cannot be identified");
    }
    if (user != ::geteuid()) return error("it belongs to another user");
    return pid;
}

Result<pid_t> verify_owner(int socket, const Standing& own) {
    const pid_t pid = TRY(verify_user(socket));
    // Two profiles cannot be compared, so a confined process trusts nobody.
    if (TRY(Standing::of(concat(pid))).seccomp_filters > 0 || own.seccomp_filters > 0) {
        return error("it is inside a sandbox");
    }
    return pid;
}

}  // namespace cordon::rpc
