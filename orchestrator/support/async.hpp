// The event loop's vocabulary. Only code that waits includes this; code that decides does not.
#pragma once

#include <boost/asio/awaitable.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <functional>
#include <memory>

#include "proto/fd.hpp"

namespace cordon {

namespace asio = boost::asio;

template <typename T = void>
using Task = asio::awaitable<T>;

// A descriptor to wait on. It becomes non-blocking, so it must not be shared with another process.
class Watched {
public:
    Watched(asio::io_context& loop, Fd fd);

    int get() { return descriptor_.native_handle(); }
    // False once closed, or if interrupted.
    Task<bool> readable();
    void interrupt();
    // Calls back each time, until closed or destroyed.
    void whenever_readable(std::function<void()> callback);
    void stop_calling_back() { callback_.reset(); }
    void close();

private:
    void wait_for_callback();

    asio::posix::stream_descriptor descriptor_;
    std::shared_ptr<std::function<void()>> callback_;
};

// A task that runs beside the one that started it. That one must join it before leaving, also on failure.
class Sibling {
public:
    Sibling(asio::io_context& loop, Task<> task);

    bool is_done() const { return state_->done; }
    // Rethrows what the task threw.
    Task<> join();

private:
    struct State {
        asio::steady_timer wake;
        bool done = false;
        std::exception_ptr failure;
    };
    std::shared_ptr<State> state_;
};

// Calls back later, unless it is set again, cancelled or destroyed first.
class Alarm {
public:
    explicit Alarm(asio::io_context& loop) : timer_(loop) {}

    void set(std::chrono::steady_clock::duration delay, std::function<void()> callback);
    void cancel();

private:
    asio::steady_timer timer_;
    std::shared_ptr<std::function<void()>> callback_;
};

}  // namespace cordon
