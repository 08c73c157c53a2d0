// Whether the process at a socket's other end is this user, outside every sandbox.
#pragma once

#include <sys/types.h>

#include "proto/base/result.hpp"

namespace cordon::rpc {

// What /proc/PID/status says of how a process is confined.
struct Standing {
    size_t pid_namespaces = 0;
    size_t seccomp_filters = 0;

    // Nothing if the text does not say, or is a dead process's.
    static std::optional<Standing> parse(std::string_view status);
    static Result<Standing> of(std::string_view pid);
};

// Returns the peer's pid, which is 0 if it is outside our pid namespace, unless it is another user.
Result<pid_t> verify_user(int socket);

// Returns the peer's pid, or why it is not to be trusted by a process of standing `own`.
Result<pid_t> verify_owner(int socket, const Standing& own);

// Equal for two processes of one release to which paths, users and addresses mean the same.
std::string surroundings();

}  // namespace cordon::rpc
