// Whose TCP server is at an address of the host's loopback.
#pragma once

#include "native-helper/broker/no_namespaces/processes.hpp"

namespace cordon::helper::broker {

// For once it listens, when its options are settled.
void note_listener(const CreatedInside& created, int socket);

// `address` has 16 bytes, IPv4 in its mapped form. `socket` is any.
Standing listener_at(const std::string& address, uint16_t port, const CreatedInside& created, int socket);

}  // namespace cordon::helper::broker
