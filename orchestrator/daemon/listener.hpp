// The daemon's socket: systemd's, or one of its own.
#pragma once

#include "orchestrator/policy/caller.hpp"
#include "proto/fd.hpp"

namespace cordon::daemon {

class Listener {
public:
    // Throws if another daemon is there, or if others could reach the socket.
    explicit Listener(const Caller& self);

    const std::string& path() const { return path_; }
    bool is_under_systemd() const { return !notify_socket_.empty(); }
    Fd take_socket() { return std::move(socket_); }

    void tell_systemd(std::string_view state) const;
    // Removes the socket's file, unless it is systemd's.
    void withdraw() const;

private:
    void adopt(const std::string& count);
    void create(bool is_usual_place);

    std::string path_;
    std::string notify_socket_;
    Fd socket_;
    Fd lock_;  // held for life, if the socket is our own
};

}  // namespace cordon::daemon
