// ssh's ProxyCommand inside a sandbox, so that it needs no nc or socat.
#pragma once

#include "proto/base/result.hpp"

namespace cordon::helper {

// Joins stdin and stdout to a tunnel through the HTTP proxy on a loopback port.
Status connect_through_proxy(const std::string& proxy_port, const std::string& host, const std::string& port);

}  // namespace cordon::helper
