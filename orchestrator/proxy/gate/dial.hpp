// Connects to the first of several addresses that answers (RFC 8305).
#pragma once

#include "orchestrator/proxy/stream.hpp"

namespace cordon::proxy {

// Makes a socket of a family, in whichever network namespace is to be dialled from.
using SocketSource = std::function<Task<Result<Fd>>(int family)>;
Task<Result<Fd>> host_socket(int family);

// Families take turns, and a silent address holds the next up for a quarter of a second. Throws Refusal.
Task<std::unique_ptr<Stream>> dial(asio::io_context* loop, std::vector<Address> addresses, uint16_t port,
                                   Scope scope, SocketSource source);

}  // namespace cordon::proxy
