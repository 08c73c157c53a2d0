// Closing a descriptor that a peer has passed can block: a socket may be set to linger, and may itself hold
// such a socket, unread. So the last close is left to a thread.
#pragma once

#include <vector>

#include "proto/base/fd.hpp"

namespace cordon::rpc {

void dispose_of(std::vector<Fd> descriptors) noexcept;

// Holds a copy of each socket, so that no close during its life is the last.
class LastClose {
public:
    LastClose() = default;
    LastClose(LastClose&&) = default;
    LastClose& operator=(LastClose&&) = delete;
    LastClose(const LastClose&) = delete;
    LastClose& operator=(const LastClose&) = delete;
    ~LastClose() { dispose_of(std::move(copies_)); }

    void put_off(const std::vector<Fd>& descriptors);

private:
    std::vector<Fd> copies_;
};

}  // namespace cordon::rpc
