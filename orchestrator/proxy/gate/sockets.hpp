// TCP sockets by Address.
#pragma once

#include <sys/socket.h>

#include "orchestrator/policy/network/address.hpp"
#include "proto/base/fd.hpp"

namespace cordon::proxy {

std::vector<Address> loopback_addresses();
int family_of(const Address& address);
std::optional<Address> address_in(const sockaddr* raw);

// Connections leave the last descriptors free, for the runs that are going on.
Status check_can_be_spared(const Fd& socket);

// In this process's network namespace.
Result<Fd> new_socket(int family);
Result<std::vector<AddressRange>> own_addresses();
// The ports on which something listens on the loopback; none, where there is no /proc.
std::vector<uint16_t> served_ports();

// In the network that the socket belongs to.
Status add_loopback_address(int socket, const Address& address);
Status bind_to(int socket, const Address& address, uint16_t port);
Status listen_on(int socket, const Address& address, uint16_t port);
// Of an IPv4 socket.
Result<uint16_t> port_of(int socket);
// Returns while the connection is still being made.
Status begin_connecting(int socket, const Address& address, uint16_t port);

// For a connection over the loopback, which cannot be congested, but which BBR would slow all the same.
void send_unpaced(int socket);

}  // namespace cordon::proxy
