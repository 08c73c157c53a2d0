// Unix datagram sockets.
//
// One can send to any socket file through sendmsg, whose address no filter sees, and which the broker cannot
// perform for every stream as well. So the command never holds one. It gets an end of a packet pair, which
// cannot be pointed anywhere, and the broker passes packets between the other end and the real socket.
#pragma once

#include <poll.h>

#include <vector>

#include "native-helper/broker/core/calling_thread.hpp"

namespace cordon::helper::broker {

inline constexpr size_t largest_datagram = size_t{256} * 1024;

class Datagrams {
public:
    // The command's end. `flags` are socket(2)'s.
    Fd make(int flags);
    // The real socket behind a caller's descriptor, or -1.
    int behind(const CallingThread& caller, int fd) const;

    void watch(std::vector<pollfd>& watched) const;
    void advance();

private:
    struct Routed {
        uint64_t number;  // of the command's end
        Fd near, real;
        bool is_sending = false;  // a packet waits for room
        bool is_receiving = false;
    };
    std::vector<Routed> sockets_;
};

}  // namespace cordon::helper::broker
