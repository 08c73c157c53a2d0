// Unix sockets by path.
#pragma once

#include "proto/base/fd.hpp"

namespace cordon::rpc {

// Non-blocking; a listener whose queue is full is EAGAIN.
Result<Fd> connect_to(const std::string& path);
// With mode 0600.
Result<Fd> listen_at(const std::string& path);
// A leading @ names an abstract socket.
Status send_datagram(const std::string& path, std::string_view bytes);

}  // namespace cordon::rpc
