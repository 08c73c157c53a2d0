#include "orchestrator/proxy/gate/sockets.hpp"

#include <ifaddrs.h>
#include <net/if.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/resource.h>

#include <bit>
#include <cstdlib>
#include <fstream>
#include <memory>

#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

template <typename Call>
int with_endpoint(const Address& address, uint16_t port, Call call) {
    if (address.is_v4()) {
        sockaddr_in four{.sin_family = AF_INET, .sin_port = htons(port)};
        std::memcpy(&four.sin_addr, &address.bytes[address.bytes.size() - sizeof four.sin_addr],
                    sizeof four.sin_addr);
        return call(reinterpret_cast<const sockaddr*>(&four), sizeof four);
    }
    sockaddr_in6 six{.sin6_family = AF_INET6, .sin6_port = htons(port)};
    std::memcpy(&six.sin6_addr, address.bytes.data(), sizeof six.sin6_addr);
    return call(reinterpret_cast<const sockaddr*>(&six), sizeof six);
}

}  // namespace

std::vector<Address> loopback_addresses() {
    return {Address::loopback_v4(), Address::loopback_v6()};
}

std::vector<uint16_t> served_ports() {
    std::vector<uint16_t> ports;
    for (const char* name : {"/proc/self/net/tcp", "/proc/self/net/tcp6"}) {
        std::ifstream table(name);
        std::string row;
        std::getline(table, row);
        while (std::getline(table, row)) {
            // Slot, local address, remote address, state. Those that listen come first.
            const std::vector<std::string_view> fields = split(row, ' ');
            if (fields.size() < 4 || fields[3] != "0A") break;
            const std::string_view address = fields[1].substr(0, fields[1].find(':'));
            const bool is_reached = address.find_first_not_of('0') == std::string_view::npos ||
                                    address.ends_with("0100007F") || address.ends_with("0000000001000000");
            const std::string port(fields[1].substr(address.size() + 1));
            if (is_reached) ports.push_back(static_cast<uint16_t>(std::strtoul(port.c_str(), nullptr, 16)));
        }
    }
    return ports;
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

// Numbers are given out from the lowest.
Status check_can_be_spared(const Fd& socket) {
    constexpr rlim_t most_kept_back = 64;
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    if (std::cmp_less(socket.get(), limit.rlim_cur - std::min(most_kept_back, limit.rlim_cur / 8))) return {};
    return Error{concat("cannot have another connection: ", std::strerror(EMFILE)), EMFILE};
}

Result<Fd> new_socket(int family) {
    Fd socket = platform::new_socket(family, SOCK_STREAM);
    if (!socket) return os_error("cannot make a socket");
    return socket;
}

Status listen_on(int socket, const Address& address, uint16_t port) {
    const int on = 1;
    ::setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    TRY(bind_to(socket, address, port));
    return ::listen(socket, SOMAXCONN) == 0
               ? Status()
               : os_error("cannot listen on port ", port, " of ", address.text());
}

Result<uint16_t> port_of(int socket) {
    sockaddr_in address{};
    socklen_t size = sizeof address;
    if (::getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size) != 0)
        return os_error("getsockname");
    return ntohs(address.sin_port);
}

Status begin_connecting(int socket, const Address& address, uint16_t port) {
    const auto connect = [&](const sockaddr* raw, socklen_t length) {
        return ::connect(socket, raw, length);
    };
    return with_endpoint(address, port, connect) == 0 || errno == EINPROGRESS ? Status()
                                                                              : os_error("cannot connect");
}

Result<std::vector<AddressRange>> own_addresses() {
    ifaddrs* interfaces = nullptr;
    if (::getifaddrs(&interfaces) != 0) return os_error("cannot list this host's addresses");
    const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> owner(interfaces, ::freeifaddrs);
    std::vector<AddressRange> own;
    for (const ifaddrs* each = interfaces; each != nullptr; each = each->ifa_next) {
        const std::optional<Address> address = address_in(each->ifa_addr);
        const std::optional<Address> mask = address_in(each->ifa_netmask);
        if (!address) continue;
        AddressRange& range = own.emplace_back(AddressRange{*address});
        // On a loopback interface, the whole IPv4 subnet is this host.
        if ((each->ifa_flags & IFF_LOOPBACK) == 0 || !address->is_v4() || !mask) continue;
        for (const uint8_t byte : std::span(mask->bytes).last(4)) {
            range.bits -= 8 - static_cast<unsigned>(std::popcount(byte));
        }
    }
    return own;
}

void send_unpaced([[maybe_unused]] int socket) {
#ifdef TCP_CONGESTION
    // The one that every user may choose.
    constexpr std::string_view plainest = "reno";
    ::setsockopt(socket, IPPROTO_TCP, TCP_CONGESTION, plainest.data(), plainest.size());
#endif
}

Status bind_to(int socket, const Address& address, uint16_t port) {
    const auto bind = [&](const sockaddr* raw, socklen_t length) { return ::bind(socket, raw, length); };
    return with_endpoint(address, port, bind) == 0
               ? Status()
               : os_error("cannot listen on port ", port, " of ", address.text());
}

Status add_loopback_address(int socket, const Address& address) {
    ifreq request{};
    std::string_view("lo:0").copy(request.ifr_name, sizeof request.ifr_name);
    const auto set = [&](unsigned long call, const Address& value) {
        return with_endpoint(value, 0, [&](const sockaddr* raw, socklen_t length) {
            std::memcpy(&request.ifr_addr, raw, std::min<size_t>(length, sizeof request.ifr_addr));
            return ::ioctl(socket, call, &request);
        });
    };
    if (set(SIOCSIFADDR, address) == 0 && set(SIOCSIFNETMASK, Address::v4({255, 255, 255, 255})) == 0) {
        return {};
    }
    return os_error("cannot give the sandbox an address");
}

}  // namespace cordon::proxy
