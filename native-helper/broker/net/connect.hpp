// Connects a caller's socket, to an address that has been vetted or through the engine's gate.
#pragma once

#include <sys/socket.h>

#include "native-helper/broker/core/request.hpp"

namespace cordon::helper::broker {

// Addresses are kept as their bytes.
inline const sockaddr* as_sockaddr(const std::string& address) {
    return reinterpret_cast<const sockaddr*>(address.data());
}
int family_of(const std::string& address);

// `handle` is a descriptor that the address leads through, or negative.
Reply connect_plainly(const Request& request, int socket, const std::string& address, int handle);
Reply connect_to_internet(const Request& request, int socket, const std::string& address);

}  // namespace cordon::helper::broker
