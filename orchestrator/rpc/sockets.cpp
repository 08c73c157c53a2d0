#include "orchestrator/rpc/sockets.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

namespace cordon::rpc {
namespace {

Result<Fd> socket_for(const std::string& path, int type, int (*attach)(int, const sockaddr*, socklen_t),
                      std::string_view failure) {
    sockaddr_un address{AF_UNIX, {}};
    if (path.size() >= sizeof address.sun_path) {
        return error(failure, quote(path), ": a socket's path can have ", sizeof address.sun_path - 1,
                     " bytes");
    }
    path.copy(address.sun_path, path.size());
    if (path.starts_with('@')) address.sun_path[0] = '\0';
    const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
    Fd socket(::socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // bind takes the file's mode from the socket's.
    if (!socket || ::fchmod(socket.get(), 0600) != 0 ||
        attach(socket.get(), reinterpret_cast<const sockaddr*>(&address), length) != 0) {
        return os_error(failure, quote(path));
    }
    return socket;
}

}  // namespace

Result<Fd> connect_to(const std::string& path) {
    return socket_for(path, SOCK_STREAM, ::connect, "cannot connect to ");
}

Result<Fd> listen_at(const std::string& path) {
    Fd socket = TRY(socket_for(path, SOCK_STREAM, ::bind, "cannot listen at "));
    if (::listen(socket.get(), SOMAXCONN) != 0) return os_error("cannot listen at ", quote(path));
    return socket;
}

Status send_datagram(const std::string& path, std::string_view bytes) {
    return write_all(TRY(socket_for(path, SOCK_DGRAM, ::connect, "cannot reach ")).get(), bytes);
}

}  // namespace cordon::rpc
