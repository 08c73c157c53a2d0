// Lines in and out of a socket or a pair of pipes. Sending never waits.
#pragma once

#include <deque>

#include "orchestrator/support/async.hpp"
#include "orchestrator/support/lines.hpp"
#include "proto/json/value.hpp"

namespace cordon::rpc {

inline constexpr size_t message_limit = size_t{16} << 20U;

class Wire {
public:
    // Without `output`, `input` is a unix socket that serves both ways, and can carry descriptors.
    Wire(asio::io_context& loop, Fd input, Fd output = {});
    Wire(const Wire&) = delete;
    Wire& operator=(const Wire&) = delete;
    ~Wire() { let_go_of_descriptors(); }

    // Its peer must not be able to stall the loop with what it passes.
    void distrust_peer() { distrusts_peer_ = true; }

    // Nothing at the end of input. Throws if a socket leaves a line unfinished for longer than `patience`.
    Task<std::optional<Line>> receive(std::optional<std::chrono::seconds> patience = {});
    // All that have arrived since this was last asked.
    std::vector<Fd> take_descriptors() { return std::exchange(descriptors_, {}); }

    void send(const Json& message, std::vector<Fd> descriptors = {});
    size_t unsent() const { return unsent_; }
    // Returns once at most `bytes` are unsent, which a closed wire never exceeds.
    Task<> drained_to(size_t bytes);

    // For a socket with nothing unsent.
    void finish_sending();
    // Returns once the peer can no longer read, or the wire is closed.
    Task<> hung_up();
    bool is_open() { return sink().is_open(); }
    void close();

private:
    struct Piece {
        std::string bytes;
        std::vector<Fd> descriptors;
        size_t sent = 0;
    };

    Watched& sink() { return output_ ? *output_ : input_; }
    bool fill();
    void flush();
    void let_go_of_descriptors();

    Watched input_;
    std::optional<Watched> output_;
    LineBuffer lines_{message_limit};
    std::vector<Fd> descriptors_;
    Alarm patience_;
    std::deque<Piece> queue_;
    size_t unsent_ = 0;
    Change progress_;
    bool distrusts_peer_ = false;
};

}  // namespace cordon::rpc
