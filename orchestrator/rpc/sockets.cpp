#include "orchestrator/rpc/sockets.hpp"

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "orchestrator/support/platform.hpp"

namespace cordon::rpc {
namespace {

Result<Fd> socket_for(const std::string& path, int type, int (*attach)(int, const sockaddr*, socklen_t),
                      std::string_view failure) {
    sockaddr_un address{.sun_family = AF_UNIX};
    if (path.size() >= sizeof address.sun_path) {
        return error(failure, quote(path), ": a socket's path can have ", sizeof address.sun_path - 1,
                     " bytes");
    }
    path.copy(address.sun_path, path.size());
    if (path.starts_with('@')) address.sun_path[0] = '\0';
    const auto length = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + path.size());
    Fd socket = platform::new_socket(AF_UNIX, type);
    if (!socket || !platform::make_private_before_binding(socket.get()) ||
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
    // Nobody can connect yet.
    if (::chmod(path.c_str(), 0600) != 0 || ::listen(socket.get(), SOMAXCONN) != 0)
        return os_error("cannot listen at ", quote(path));
    return socket;
}

Status send_datagram(const std::string& path, std::string_view bytes) {
    return write_all(TRY(socket_for(path, SOCK_DGRAM, ::connect, "cannot reach ")).get(), bytes);
}

}  // namespace cordon::rpc
