#include "native-helper/broker/net/connect.hpp"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/net/listeners.hpp"

namespace cordon::helper::broker {
namespace {

using control::Type;

// In ticks of about 20 ms. A non-blocking connect cannot be left pending, so it is given this long for the
// gate's verdict and then for the dial. After that it succeeds, and a failure shows as a reset.
constexpr int patience_with_gate = 50;
constexpr int patience_with_dial = 2;

struct Endpoint {
    std::string address;  // 16 bytes, IPv4 in its mapped form
    uint16_t port = 0;

    static constexpr std::string_view mapped{"\0\0\0\0\0\0\0\0\0\0\xff\xff", 12};
    bool operator==(const Endpoint&) const = default;
    bool is_v4() const { return address.starts_with(mapped); }
    bool is_loopback() const {
        if (is_v4()) return address[12] == 127 || address.ends_with(std::string(4, '\0'));
        return address.starts_with(std::string(15, '\0')) && static_cast<uint8_t>(address.back()) <= 1;
    }
    // To dial no address in particular is to dial the loopback.
    std::string as_dialled() const {
        if (!address.ends_with(std::string(4, '\0'))) return address;
        return is_v4() ? concat(mapped, std::string_view("\x7f\0\0\1", 4)) : std::string(15, '\0') + '\1';
    }
    bool is_sandboxs_own() const {
        return is_v4() && std::memcmp(&address[12], sandbox_address.data(), 4) == 0;
    }
};

std::optional<Endpoint> endpoint_of(const std::string& address) {
    sockaddr_in four{};
    sockaddr_in6 six{};
    address.copy(reinterpret_cast<char*>(&four), sizeof four);
    address.copy(reinterpret_cast<char*>(&six), sizeof six);
    const auto bytes_of = [](const auto& value) {
        return std::string(reinterpret_cast<const char*>(&value), sizeof value);
    };
    if (four.sin_family == AF_INET && address.size() >= sizeof four) {
        return Endpoint{concat(Endpoint::mapped, bytes_of(four.sin_addr)), ntohs(four.sin_port)};
    }
    if (six.sin6_family != AF_INET6 || address.size() < offsetof(sockaddr_in6, sin6_scope_id)) {
        return std::nullopt;
    }
    return Endpoint{bytes_of(six.sin6_addr), ntohs(six.sin6_port)};
}

std::string loopback(int family, bool is_v4, in_port_t port) {
    const sockaddr_in four{AF_INET, port, {htonl(INADDR_LOOPBACK)}, {}};
    sockaddr_in6 six{AF_INET6, port, 0, in6addr_loopback, 0};
    if (is_v4) {
        concat(Endpoint::mapped, std::string_view("\x7f\0\0\1", 4))
            .copy(reinterpret_cast<char*>(&six.sin6_addr), sizeof six.sin6_addr);
    }
    if (family == AF_INET) return {reinterpret_cast<const char*>(&four), sizeof four};
    return {reinterpret_cast<const char*>(&six), sizeof six};
}

Reply connect_once(int socket, const std::string& address) {
    return Reply::of(::connect(socket, as_sockaddr(address), static_cast<socklen_t>(address.size())));
}

bool blocks(int socket) {
    return (::fcntl(socket, F_GETFL) & O_NONBLOCK) == 0;
}

// On the loopback, the outcome is usually known by a second call. The flag that keeps us from waiting is
// shared with the caller, which can only stall its own calls by changing it: the timer ends the wait.
Reply connect_without_waiting(int socket, const std::string& address, bool wants_outcome) {
    const int flags = ::fcntl(socket, F_GETFL);
    ::fcntl(socket, F_SETFL, flags | O_NONBLOCK);
    const Ticking timer;
    Reply reply = connect_once(socket, address);
    if (reply.value == -EINPROGRESS && wants_outcome) reply = connect_once(socket, address);
    ::fcntl(socket, F_SETFL, flags);
    return reply;
}

bool is_pending(const Reply& reply) {
    return reply.value == -EALREADY || reply.value == -EAGAIN || reply.value == -EINTR;
}

// On the host's loopback, anyone can connect to our listener.
bool are_connected(int socket, int accepted) {
    sockaddr_storage own{};
    sockaddr_storage peer{};
    socklen_t own_size = sizeof own;
    socklen_t peer_size = sizeof peer;
    if (::getsockname(socket, reinterpret_cast<sockaddr*>(&own), &own_size) != 0 ||
        ::getpeername(accepted, reinterpret_cast<sockaddr*>(&peer), &peer_size) != 0) {
        return false;
    }
    return endpoint_of({reinterpret_cast<const char*>(&own), own_size}) ==
           endpoint_of({reinterpret_cast<const char*>(&peer), peer_size});
}

// Connects the socket to a listener made for the purpose, and returns the other end.
Result<Fd> connect_to_ourselves(int socket, const Endpoint& wanted) {
    const int family = wanted.is_v4() ? AF_INET : AF_INET6;
    const Fd listener(::socket(family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const std::string anywhere = loopback(family, wanted.is_v4(), 0);
    sockaddr_in6 bound{};
    socklen_t size = sizeof bound;
    if (listener.get() < 0 ||
        ::bind(listener.get(), as_sockaddr(anywhere), static_cast<socklen_t>(anywhere.size())) != 0 ||
        ::listen(listener.get(), 1) != 0 ||
        ::getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
        return Error{{}, ENETUNREACH};
    }
    const std::string address = loopback(socket_option(socket, SO_DOMAIN), wanted.is_v4(), bound.sin6_port);
    const Reply begun = connect_without_waiting(socket, address, true);
    if (begun.value != 0 && !is_pending(begun)) return Error{{}, static_cast<int>(-begun.value)};
    for (int tick = 0; tick < patience_with_gate; ++tick) {
        Fd accepted(::accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (accepted && are_connected(socket, accepted.get())) return accepted;
    }
    return Error{{}, ETIMEDOUT};
}

// 0 if it is connected, or may yet be. A signal gives 0 too: restarted, the call would dial again, for ever
// if signals come faster than the dial.
int await_gate(const CallingThread& caller, int verdicts, bool can_wait, const SendTimeout& timeout) {
    for (int ticks_left = patience_with_gate; can_wait || ticks_left > 0; --ticks_left) {
        pollfd answer{verdicts, POLLIN, 0};
        if (::poll(&answer, 1, -1) <= 0) {
            if (timeout.has_passed()) return EINPROGRESS;
            if (interruption_of(caller)) break;
            continue;
        }
        const Result<std::optional<control::Message>> message = control::receive(verdicts);
        if (!message.or_empty()) return ECONNREFUSED;
        if ((*message)->type != Type::ready) return (*message)->number;
        ticks_left = patience_with_dial + 1;
    }
    return 0;
}

Reply connect_through_gate(const Request& request, int socket, const Endpoint& wanted) {
    const int channel = request.context->channel;
    const bool is_blocking = blocks(socket);
    const SendTimeout timeout(is_blocking ? socket : -1);
    return answer_from_child(request.caller, {socket, channel}, [&] {
        Result<Fd> far = connect_to_ourselves(socket, wanted);
        Result<control::ChannelPair> verdicts = control::make_channel();
        if (!far) return Reply::failure(far.failure().number);
        int failure = ENETUNREACH;
        if (verdicts &&
            control::send(channel, Type::dial, wanted.port, wanted.address + request.caller.name(),
                          std::array{far->get(), verdicts->far.get()})) {
            far->reset();
            verdicts->far.reset();
            failure = await_gate(request.caller, verdicts->near.get(), is_blocking || wanted.is_loopback(),
                                 timeout);
        }
        if (failure == 0) return Reply();
        if (failure == EINPROGRESS) return Reply::failure(failure);
        // As if it had never been connected.
        connect_once(socket, std::string(sizeof(sockaddr), '\0'));
        socket_option(socket, SO_ERROR);
        return Reply::failure(failure);
    });
}

Reply connect_on_hosts_network(const Request& request, int socket, const std::string& address,
                               const Endpoint& wanted) {
    const Context& context = *request.context;
    if (socket_option(socket, SO_TYPE) != SOCK_STREAM) return Reply::failure(EACCES);
    if (family_of(address) != socket_option(socket, SO_DOMAIN)) return Reply::failure(EAFNOSUPPORT);
    if (wanted.port == 0) return Reply::failure(ECONNREFUSED);
    const bool is_direct = wanted.is_loopback() && !contains(context.policy->engine_ports, wanted.port);
    switch (is_direct ? listener_at(wanted.as_dialled(), wanted.port, *context.created, socket)
                      : Standing::outside) {
    case Standing::absent: return Reply::failure(ECONNREFUSED);
    case Standing::inside: return connect_plainly(request, socket, address, -1);
    case Standing::outside: break;
    }
    return connect_through_gate(request, socket, wanted);
}

// Unlike SO_ERROR, this leaves the error for the caller to find.
bool has_failed(int socket) {
    uint8_t state = 0;  // the first member of tcp_info
    socklen_t size = sizeof state;
    return ::getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size) == 0 && state == TCP_CLOSE;
}

Reply connect_to_own_loopback(const Request& request, int socket, const std::string& address, uint16_t port) {
    Reply reply = connect_plainly(request, socket, address, -1);
    if (reply.value == -ECONNREFUSED || (reply.value == -EINPROGRESS && has_failed(socket))) {
        request.context->reporter.note_refused(port, request.caller);
    } else if (reply.value == 0 || reply.value == -EINPROGRESS) {
        request.context->reporter.note_served(port);
    }
    return reply;
}

}  // namespace

int family_of(const std::string& address) {
    sa_family_t family = AF_UNSPEC;
    address.copy(reinterpret_cast<char*>(&family), sizeof family);
    return family;
}

Reply connect_plainly(const Request& request, int socket, const std::string& address, int handle) {
    const bool can_wait = blocks(socket);
    Reply reply = connect_without_waiting(socket, address, can_wait);
    if (!can_wait || !is_pending(reply)) return reply;
    const SendTimeout timeout(socket);
    return answer_from_child(request.caller, {socket, handle}, [&] {
        Reply again = connect_once(socket, address);
        const bool has_timed_out =
            again.value == -EALREADY || (again.value == -EINTR && timeout.has_passed());
        if (!has_timed_out) return again;
        return Reply::failure(family_of(address) == AF_UNIX ? EAGAIN : EINPROGRESS);
    });
}

Reply connect_to_internet(const Request& request, int socket, const std::string& address) {
    const BrokerPolicy& policy = *request.context->policy;
    const std::optional<Endpoint> wanted = endpoint_of(address);
    if (wanted && policy.mode.confines_hosts_network()) {
        return connect_on_hosts_network(request, socket, address, *wanted);
    }
    if (!wanted || !policy.mode.has_own_network() || socket_option(socket, SO_TYPE) != SOCK_STREAM ||
        wanted->is_sandboxs_own() || family_of(address) != socket_option(socket, SO_DOMAIN) ||
        wanted->port == 0) {
        return connect_plainly(request, socket, address, -1);
    }
    if (wanted->is_loopback()) {
        if (policy.mode.network != BrokerMode::Network::own_and_hosts_loopback)
            return connect_to_own_loopback(request, socket, address, wanted->port);
        // A server inside comes first.
        Reply inside = connect_without_waiting(socket, address, true);
        if (is_pending(inside)) {
            return blocks(socket) ? connect_plainly(request, socket, address, -1)
                                  : Reply::failure(EINPROGRESS);
        }
        if (inside.value != -ECONNREFUSED) return inside;
    }
    return connect_through_gate(request, socket, *wanted);
}

}  // namespace cordon::helper::broker
