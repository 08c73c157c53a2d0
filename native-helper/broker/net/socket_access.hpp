// How the broker gets hold of a caller's socket, to connect or bind it.
//
// pidfd_getfd is the plain way. Where a container refuses it, the broker makes every socket itself, and keeps
// a copy for as long as that can still be needed.
#pragma once

#include "native-helper/broker/core/calling_thread.hpp"

namespace cordon::helper::broker {

// 0 unless the caller's descriptor is a socket.
uint64_t socket_number(const CallingThread& caller, int fd);

class SocketAccess {
public:
    SocketAccess();

    bool makes_sockets() const { return makes_sockets_; }
    Result<Fd> borrow(const CallingThread& caller, int fd) const;

    // The rest matters only if it makes the sockets.
    void keep_copy(int socket);
    // A copy would keep a connection open, or a port taken, after the caller has closed it.
    void drop_copy(uint64_t number);
    // For a connect that a child is making. `drop_connected` is to be called when one ends.
    void drop_once_connected(uint64_t number);
    void drop_connected();
    void drop_closed();

private:
    struct Copy {
        uint64_t number;
        Fd socket;
        bool is_connecting = false;
    };

    bool makes_sockets_;
    std::vector<Copy> copies_;
    size_t next_sweep_ = 0;
};

}  // namespace cordon::helper::broker
