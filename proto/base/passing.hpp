// Bytes and descriptors together, over a unix socket.
#pragma once

#include <cstdint>
#include <vector>

#include "proto/base/fd.hpp"

namespace cordon {

inline constexpr size_t most_passed_fds = 128;

// Returns how many bytes went. The descriptors go with the first. `key` is a last argument that only a
// seccomp filter sees.
Result<size_t> send_passing(int socket, std::string_view bytes, std::span<const int> fds, uint64_t key = 0);

// Returns how many bytes came, and adds to `fds`. A packet that does not fit is EMSGSIZE.
Result<size_t> receive_passed(int socket, std::span<char> buffer, std::vector<Fd>& fds, int flags = 0);

}  // namespace cordon
