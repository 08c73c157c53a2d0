#include "orchestrator/proxy/sockets.hpp"

#include <netinet/in.h>

namespace cordon::proxy {
namespace {

template <typename Call>
int with_endpoint(const Address& address, uint16_t port, Call call) {
    if (address.is_v4()) {
        sockaddr_in four{AF_INET, htons(port)};
        std::memcpy(&four.sin_addr, &address.bytes[address.bytes.size() - sizeof four.sin_addr],
                    sizeof four.sin_addr);
        return call(reinterpret_cast<const sockaddr*>(&four), sizeof four);
    }
    sockaddr_in6 six{AF_INET6, htons(port)};
    std::memcpy(&six.sin6_addr, address.bytes.data(), sizeof six.sin6_addr);
    return call(reinterpret_cast<const sockaddr*>(&six), sizeof six);
}

}  // namespace

std::vector<Address> loopback_addresses() {
    return {Address::loopback_v4(), Address::loopback_v6()};
}

int family_of(const Address& address) {
    return address.is_v4() ? AF_INET : AF_INET6;
}

std::optional<Address> address_in(const sockaddr* raw) {
    if (raw == nullptr || (raw->sa_family != AF_INET && raw->sa_family != AF_INET6)) return std::nullopt;
    Address address = Address::v4({});
    if (raw->sa_family == AF_INET6) {
        std::memcpy(address.bytes.data(), &reinterpret_cast<const sockaddr_in6*>(raw)->sin6_addr,
                    sizeof(in6_addr));
    } else {
        std::memcpy(&address.bytes[address.bytes.size() - sizeof(in_addr)],
                    &reinterpret_cast<const sockaddr_in*>(raw)->sin_addr, sizeof(in_addr));
    }
    return address;
}

Result<Fd> new_socket(int family) {
    Fd socket(::socket(family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket) return os_error("cannot make a socket");
    return socket;
}

Status listen_on(int socket, const Address& address, uint16_t port) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const auto bind = [&](const sockaddr* raw, socklen_t length) { return ::bind(socket, raw, length); };
    if (with_endpoint(address, port, bind) == 0 && ::listen(socket, SOMAXCONN) == 0) return {};
    return os_error("cannot listen on port ", port, " of ", address.text());
}

Status begin_connecting(int socket, const Address& address, uint16_t port) {
    const auto connect = [&](const sockaddr* raw, socklen_t length) {
        return ::connect(socket, raw, length);
    };
    return with_endpoint(address, port, connect) == 0 || errno == EINPROGRESS ? Status()
                                                                              : os_error("cannot connect");
}

}  // namespace cordon::proxy
