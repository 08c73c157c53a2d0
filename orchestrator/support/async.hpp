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
    // False once closed.
    Task<bool> readable();
    // Calls back each time, until closed or destroyed. The callback must read all there is.
    void whenever_readable(std::function<void()> callback);
    void close();

private:
    void wait_for_callback();

    asio::posix::stream_descriptor descriptor_;
    std::shared_ptr<std::function<void()>> callback_;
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
