// cordon's end of a connection to cordond.
#pragma once

#include "orchestrator/cli/ask.hpp"
#include "orchestrator/rpc/messages.hpp"
#include "orchestrator/rpc/wire.hpp"

namespace cordon::cli {

class Client {
public:
    using Listener = std::function<void(std::string_view method, const Field& params)>;

    // Throws unless a daemon of this user answers. Nothing of the caller's has been sent by then, but
    // for its token if it has one.
    static Task<std::unique_ptr<Client>> connect(asio::io_context* loop, const UserContext* caller,
                                                 std::chrono::seconds patience);
    static Task<std::unique_ptr<Client>> connect_at(asio::io_context* loop, const UserContext* caller,
                                                    std::string path, std::chrono::seconds patience);

    Client(asio::io_context& loop, Fd socket) : wire_(loop, std::move(socket)) {}

    // As of connecting.
    const Json& status() const { return status_; }
    // Throws unless paths mean to the daemon what they mean here.
    void require_same_surroundings() const;

    // One at a time. Throws rpc::Fault or DaemonGone.
    Task<Json> call(std::string method, Json params, std::vector<Fd> descriptors = {},
                    Listener listener = nullptr);
    // About the call that is going on. No answer comes.
    void notify(std::string_view method, Json params);
    std::vector<Fd> take_descriptors() { return wire_.take_descriptors(); }

private:
    rpc::Wire wire_;
    int64_t last_id_ = 0;
    Json status_;
    bool has_token_ = false;
};

// For commands that cannot do without the daemon: the failure says how to start one.
Task<std::unique_ptr<Client>> require_daemon(asio::io_context* loop, const UserContext* caller);

}  // namespace cordon::cli
