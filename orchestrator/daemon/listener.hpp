// The daemon's sockets, the owner's and the token holders': systemd's, or its own.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "proto/base/fd.hpp"

namespace cordon::daemon {

struct Entrance {
    std::string path;
    Fd socket;
    bool is_systemds = false;
};

class Listener {
public:
    // Throws if another daemon is there, or if others could reach the owner's socket.
    explicit Listener(const UserContext& self);
    // For a private daemon, at a path that no other has. What systemd has set is meant for its starter.
    explicit Listener(const std::string& private_path);

    Entrance& for_owner() { return for_owner_; }
    // Without a socket if none could be made.
    Entrance& for_holders() { return for_holders_; }
    bool is_private() const { return is_private_; }
    bool is_under_systemd() const { return !notify_socket_.empty(); }

    void tell_systemd(std::string_view state) const;
    // Removes the sockets' files, unless they are systemd's.
    void withdraw() const;

private:
    void create_for_owner(bool is_usual_place);
    void create_for_holders(std::string path);

    Entrance for_owner_;
    Entrance for_holders_;
    std::string notify_socket_;
    bool is_private_ = false;
    Fd lock_;  // held for life, if the owner's socket is our own
};

}  // namespace cordon::daemon
