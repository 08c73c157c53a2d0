// The serving end of one JSON-RPC conversation.
#pragma once

#include "orchestrator/rpc/messages.hpp"
#include "orchestrator/rpc/wire.hpp"

namespace cordon::rpc {

// How much may be waiting for a client before output is held back, and before its requests are.
inline constexpr size_t congested = size_t{256} * 1024;
inline constexpr size_t unread_limit = size_t{16} << 20U;

// Thrown by a handler whose request is to get no answer.
struct Withdrawn : std::exception {};

class Connection : public std::enable_shared_from_this<Connection> {
public:
    // Whatever it throws becomes an error response.
    using Handler = std::function<Task<Json>(Request)>;

    Connection(asio::io_context& loop, Fd input, Fd output = {})
        : loop_(&loop), wire_(loop, std::move(input), std::move(output)), answered_(loop) {}

    Wire& wire() { return wire_; }
    void notify(std::string_view method, Json params, std::vector<Fd> descriptors = {});

    // Starts each request beside the others, and returns at the end of input.
    Task<> take_requests(Handler handler);
    // Returns once each request has its answer, and the client has been sent it or has left.
    Task<> settled();

private:
    struct Batch;
    void start(Parcel parcel, const Handler& handler);
    static Task<> answer(std::shared_ptr<Connection> self, Task<Json> work, std::optional<Json> id,
                         std::shared_ptr<Batch> batch);

    asio::io_context* loop_;
    Wire wire_;
    size_t unanswered_ = 0;
    Change answered_;
};

}  // namespace cordon::rpc
