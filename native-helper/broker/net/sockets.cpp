// Making, binding and connecting sockets. A connect is never left to the kernel: the descriptor and the
// address could both become a unix socket's after they were judged.
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <climits>
#include <cstdlib>
#include <ctime>

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/gate.hpp"
#include "native-helper/broker/net/connect.hpp"
#include "native-helper/broker/net/listeners.hpp"
#include "native-helper/broker/net/unix_destination.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::helper::broker {
namespace {

constexpr int type_flags = SOCK_CLOEXEC | SOCK_NONBLOCK;

Result<std::string> read_address(const Request& request, uint64_t address, uint64_t length) {
    if (static_cast<uint32_t>(length) > sizeof(sockaddr_storage)) return Error{{}, EINVAL};
    return request.caller.bytes(address, static_cast<uint32_t>(length));
}

// Link-local or multicast.
bool names_a_link(const std::string& address) {
    constexpr size_t at = offsetof(sockaddr_in6, sin6_addr);
    return family_of(address) == AF_INET6 && address.size() > at && static_cast<uint8_t>(address[at]) >= 0xfe;
}

bool is_unix_datagram(const Request& request) {
    const int type = static_cast<int>(request.rest[1]) & ~type_flags;
    return static_cast<int>(request.rest[0]) == AF_UNIX && (type == SOCK_DGRAM || type == SOCK_RAW) &&
           !request.context->policy->mode.opens_all_sockets();
}

// The real socket behind a stand-in, or else the caller's own.
Result<Fd> socket_of(const Request& request) {
    const int real = request.context->datagrams.behind(request.caller, request.first.folder);
    if (real < 0) return request.context->socket_access.borrow(request.caller, request.first.folder);
    return Fd(::fcntl(real, F_DUPFD_CLOEXEC, 0));
}

// Once its inode is free and the clock has moved on, no other socket can be taken for it.
void hold(std::vector<Fd>& held, Fd socket_file) {
    std::erase_if(held, [now = static_cast<uint64_t>(::time(nullptr))](const Fd& each) {
        const FileStatus status = FileStatus::of(each.get());
        return status.born != 0 && status.born / 1'000'000'000 + 1 < now;
    });
    held.push_back(std::move(socket_file));
}

Result<Fd> socket_to_bind(const Request& request) {
    Result<Fd> socket = socket_of(request);
    return socket.failure().number == EISCONN ? Error{{}, EINVAL} : std::move(socket);
}

Reply bind_plainly(int socket, const std::string& address) {
    return Reply::of(::bind(socket, as_sockaddr(address), static_cast<socklen_t>(address.size())));
}

Reply bind_to_path(const Request& request, int socket, const std::string& name, const ResolvedPath& place) {
    // getsockname should show the caller's own words, if nothing on their way can be swapped meanwhile.
    const Result<ResolvedPath> start =
        resolve_path(request.caller, AT_FDCWD, name.starts_with('/') ? "/" : ".", LastName::entry);
    const bool is_steady = start && request.context->guard.is_brokered(place.path) &&
                           !contains(split(name, '/'), "..") &&
                           (start->path == "/" || request.context->guard.is_brokered(start->path)) &&
                           normal_path(join_path(start->path, name)) == place.path;
    const Fd proc(::open(".", O_PATH | O_CLOEXEC));
    const std::string address = unix_address(is_steady ? name : place.name);
    request.adopt_umask();
    if (!proc || ::fchdir(is_steady ? start->object.get() : place.folder.get()) != 0) {
        return Reply::failure(errno);
    }
    Reply reply = bind_plainly(socket, address);
    if (::fchdir(proc.get()) != 0) std::abort();
    if (Result<Fd> created = place.handle(); created && reply.value == 0) {
        request.context->created->add(FileStatus::of(created->get()));
        hold(request.context->bound_sockets, std::move(*created));
    }
    return reply;
}

Reply bind_to_file(const Request& request, const std::string& name, bool may_proceed) {
    const Context& context = *request.context;
    if (!context.lock.is_held_alone()) return {Reply::Kind::try_alone};
    context.forget_what_may_have_changed();
    const Result<ResolvedPath> place = resolve_path(request.caller, AT_FDCWD, name, LastName::entry);
    if (!place) return Reply::failure(place.failure().number);
    if (place->exists() || place->has_slash) return Reply::failure(place->exists() ? EADDRINUSE : ENOENT);
    const Permit permit = TRY(authorize(request, {{Operation::create, &*place}},
                                        may_proceed ? Elsewhere::left_to_kernel : Elsewhere::judged));
    const Result<Fd> socket = socket_to_bind(request);
    if (!socket) return Reply::failure(socket.failure().number);
    if (socket_option(socket->get(), SO_DOMAIN) != AF_UNIX) {
        return may_proceed ? Reply::proceed() : Reply::failure(EAFNOSUPPORT);
    }
    return permit.perform([&] { return bind_to_path(request, socket->get(), name, *place); });
}

Reply send_datagram(const Request& request, int real, std::string address, const std::string& packet,
                    uint64_t flags) {
    const Result<UnixDestination> destination = authorize_destination(request, std::move(address), real);
    if (!destination) return Reply::failure(destination.failure().number);
    const auto send = [&] {
        return Reply::of(::sendto(real, packet.data(), packet.size(), MSG_NOSIGNAL,
                                  as_sockaddr(destination->address),
                                  static_cast<socklen_t>(destination->address.size())));
    };
    Reply reply = send();
    if (reply.value != -EAGAIN || (flags & MSG_DONTWAIT) != 0 ||
        request.caller.is_nonblocking(request.first.folder)) {
        return reply;
    }
    const SendTimeout timeout(request.caller.borrow(request.first.folder).get());
    return answer_from_child(request.caller, {real, destination->handle.get()}, [&] {
        Reply again = send();
        if (again.value != -EAGAIN || timeout.has_passed()) return again;
        // An unconnected socket cannot be polled for room at one address.
        ::usleep(1000);
        return Reply::failure(EINTR);
    });
}

}  // namespace

Reply make_socket(const Request& request) {
    const auto type = static_cast<int>(request.rest[1]);
    const bool closes_on_exec = (type & SOCK_CLOEXEC) != 0;
    if (is_unix_datagram(request)) return Reply::with(request.context->datagrams.make(type), closes_on_exec);
    const auto family = static_cast<int>(request.rest[0]);
    const auto protocol = static_cast<int>(request.rest[2]);
    const bool is_confined =
        request.context->policy->mode.confines_hosts_network() && (family == AF_INET || family == AF_INET6);
    // Any other kind can send without connecting. libc asks for UDP as a matter of course.
    if (is_confined && ((type & ~type_flags) != SOCK_STREAM || (protocol != 0 && protocol != IPPROTO_TCP))) {
        if (request.context->policy->mode.traces()) {
            request.context->reporter.report({DenialKind::syscall, "socket (not TCP)", {Reason::only_tcp}},
                                             &request.caller);
        }
        return Reply::failure(EPROTONOSUPPORT);
    }
    Fd socket(::socket(family, type | SOCK_CLOEXEC, protocol));
    // Only a capability can undo this, so no server inside can be reached from another machine.
    if (socket && is_confined && ::setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, "lo", 3) != 0) {
        return Reply::failure(errno);
    }
    if (socket && request.context->socket_access.makes_sockets())
        request.context->socket_access.keep_copy(socket.get());
    return Reply::with(std::move(socket), closes_on_exec);
}

Reply make_socket_pair(const Request& request) {
    const auto type = static_cast<int>(request.rest[1]);
    std::array<int, 2> numbers{};
    if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (type & SOCK_NONBLOCK), 0, numbers.data()) !=
        0) {
        return Reply::failure(errno);
    }
    const std::array ends{Fd(numbers[0]), Fd(numbers[1])};
    for (int& number : numbers) {
        number = request.caller.add_descriptor(number, (type & SOCK_CLOEXEC) != 0);
        if (number < 0) return Reply::failure(errno);
    }
    const std::string_view bytes(reinterpret_cast<const char*>(numbers.data()), sizeof numbers);
    return request.caller.write(request.rest[3], bytes) ? Reply() : Reply::failure(EFAULT);
}

Reply bind_socket(const Request& request) {
    Context& context = *request.context;
    const BrokerPolicy& policy = *context.policy;
    if (context.socket_access.makes_sockets()) context.socket_access.drop_closed();
    // On the host's network, a bind to a link's own address would move a socket off the loopback device.
    const bool may_proceed = !policy.mode.confines_hosts_network() &&
                             context.datagrams.behind(request.caller, request.first.folder) < 0;
    const Result<std::string> address = read_address(request, request.rest[0], request.rest[1]);
    if (!address) return may_proceed ? Reply::proceed() : Reply::failure(address.failure().number);
    const std::optional<std::string> name = unix_name(*address);
    if (name && name->front() != '\0') return bind_to_file(request, *name, may_proceed);
    if (may_proceed && (!name || policy.mode.has_own_network())) return Reply::proceed();
    if (names_a_link(*address)) return Reply::failure(EADDRNOTAVAIL);
    // It could fake a row of the kernel's list.
    if (name && !policy.mode.has_own_network() && contains(*name, '\n')) return Reply::failure(EINVAL);

    const Result<Fd> socket = socket_to_bind(request);
    if (!socket) return Reply::failure(socket.failure().number);
    Reply reply = bind_plainly(socket->get(), *address);
    if (name && reply.value == 0) {
        context.created->add(
            context.created->with_fact(FileStatus::of(socket->get()), holding(*name, socket->get())));
    }
    return reply;
}

Reply listen_on_socket(const Request& request) {
    Context& context = *request.context;
    const Result<Fd> socket = context.policy->mode.confines_hosts_network()
                                  ? context.socket_access.borrow(request.caller, request.first.folder)
                                  : Fd();
    context.socket_access.drop_copy(socket_number(request.caller, request.first.folder));
    // A server that is left to the kernel is only taken for the host's.
    if (!socket || socket_option(socket->get(), SO_PROTOCOL) != IPPROTO_TCP) return Reply::proceed();
    if (::listen(socket->get(), static_cast<int>(request.rest[0])) != 0) return Reply::failure(errno);
    note_listener(*context.created, socket->get());
    return {};
}

Reply connect_socket(const Request& request) {
    const Result<Fd> socket = socket_of(request);
    if (!socket) return Reply::failure(socket.failure().number);
    const int family = socket_option(socket->get(), SO_DOMAIN);
    if (family < 0) return Reply::failure(errno);
    Result<std::string> address = read_address(request, request.rest[0], request.rest[1]);
    if (!address) return Reply::failure(address.failure().number);

    Reply reply;
    if (family == AF_UNIX) {
        const Result<UnixDestination> destination =
            authorize_destination(request, std::move(*address), socket->get());
        if (!destination) return Reply::failure(destination.failure().number);
        reply = connect_plainly(request, socket->get(), destination->address, destination->handle.get());
    } else {
        reply = connect_to_internet(request, socket->get(), *address);
    }
    SocketAccess& socket_access = request.context->socket_access;
    if (!socket_access.makes_sockets() ||
        contains(std::array{SOCK_DGRAM, SOCK_RAW}, socket_option(socket->get(), SO_TYPE)))
        return reply;
    if (reply.kind == Reply::Kind::given) {
        socket_access.drop_once_connected(FileStatus::of(socket->get()).inode);
    } else if (reply.value == 0 || reply.value == -EINPROGRESS) {
        socket_access.drop_copy(FileStatus::of(socket->get()).inode);
    }
    return reply;
}

// The command holds no real unix datagram socket, and to any other kind an address is harmless.
Reply send_to(const Request& request) {
    const int real = request.context->datagrams.behind(request.caller, request.first.folder);
    if (real < 0) return Reply::proceed();
    if (request.rest[1] > largest_datagram) return Reply::failure(EMSGSIZE);
    const Result<std::string> packet = request.caller.bytes(request.rest[0], request.rest[1]);
    Result<std::string> address = read_address(request, request.rest[3], request.rest[4]);
    if (!packet || !address) return Reply::failure(packet ? address.failure().number : EFAULT);
    return send_datagram(request, real, std::move(*address), *packet, request.rest[2]);
}

Reply send_message(const Request& request) {
    const int real = request.context->datagrams.behind(request.caller, request.first.folder);
    if (real < 0) return Reply::proceed();
    const Result<msghdr> header = request.caller.value<msghdr>(request.rest[0]);
    if (!header || header->msg_name == nullptr || header->msg_namelen == 0) return Reply::proceed();
    if (header->msg_controllen != 0) return Reply::failure(EOPNOTSUPP);
    Result<std::string> address =
        read_address(request, reinterpret_cast<uint64_t>(header->msg_name), header->msg_namelen);
    if (!address) return Reply::failure(address.failure().number);
    std::string packet;
    for (size_t i = 0; i < static_cast<size_t>(header->msg_iovlen); ++i) {
        const Result<iovec> part =
            request.caller.value<iovec>(reinterpret_cast<uint64_t>(header->msg_iov) + i * sizeof(iovec));
        if (i >= IOV_MAX || part.or_empty().iov_len > largest_datagram - packet.size())
            return Reply::failure(EMSGSIZE);
        if (!part) return Reply::failure(EFAULT);
        const Result<std::string> bytes =
            request.caller.bytes(reinterpret_cast<uint64_t>(part->iov_base), part->iov_len);
        if (!bytes) return Reply::failure(EFAULT);
        packet += *bytes;
    }
    return send_datagram(request, real, std::move(*address), packet, request.rest[1]);
}

}  // namespace cordon::helper::broker
