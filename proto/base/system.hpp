// The calls on descriptors that Linux and macOS spell differently. Each has a system_*.cpp, which also holds
// make_pipe, memory_file and try_open_exact.
#pragma once

#include <sys/socket.h>

#include <cstdint>

#include "proto/base/fd.hpp"

namespace cordon {

// Both ends included.
bool close_between(unsigned first, unsigned last);

// Of unix sockets. Returns false with errno set.
bool make_socket_pair(int type, Fd& one, Fd& other);

// sendmsg without SIGPIPE. `key` is a last argument that only a seccomp filter sees.
ssize_t send_message(int socket, const msghdr& header, uint64_t key);
// recvmsg; what descriptors come are closed on exec.
ssize_t receive_message(int socket, msghdr& header, int flags);

}  // namespace cordon
