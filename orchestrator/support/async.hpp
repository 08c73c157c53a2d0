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

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/scope.hpp"
#include "proto/base/fd.hpp"

namespace cordon {

namespace asio = boost::asio;

template <typename T = void>
using Task = asio::awaitable<T>;

// A base for classes that are used through pointers.
class Interface {
public:
    Interface() = default;
    Interface(const Interface&) = delete;
    Interface& operator=(const Interface&) = delete;
    virtual ~Interface() = default;
};

// A descriptor to wait on. It becomes non-blocking, so it must not be shared with another process.
class Watched {
public:
    Watched(asio::io_context& loop, Fd fd);

    int get() { return descriptor_.native_handle(); }
    bool is_open() const { return descriptor_.is_open(); }
    // False once closed, or if interrupted.
    Task<bool> readable();
    Task<bool> writable();
    // The other end is closed altogether, not only for sending.
    Task<bool> hung_up();
    void interrupt();
    // Calls back each time, until closed or destroyed.
    void whenever_readable(std::function<void()> callback);
    // Calls back once, unless closed or destroyed first.
    void when_writable(std::function<void()> callback);
    void stop_calling_back() { callback_.reset(); }
    void close();

private:
    Task<bool> shows(short events, asio::posix::descriptor_base::wait_type kind);
    void wait_for_callback();

    asio::posix::stream_descriptor descriptor_;
    std::shared_ptr<std::function<void()>> callback_;
    std::shared_ptr<std::function<void()>> write_callback_;
};

// Wakes those who wait for some state to change. They must look at the state again.
class Change {
public:
    explicit Change(asio::io_context& loop) : timer_(loop, asio::steady_timer::time_point::max()) {}

    Task<> wait();
    void announce() { timer_.cancel(); }

private:
    asio::steady_timer timer_;
};

// Lets everything else that is ready have its turn.
Task<> give_way();

// For a task that nobody waits for. It must deal with its own errors: one that escapes ends the program.
void detach(asio::io_context& loop, Task<> task);

// Runs the loop until the task is done, and rethrows what it threw.
int run_to_end(asio::io_context& loop, Task<int> task);

class Interrupted : public Failure {
public:
    using Failure::Failure;
};

// Runs `work` on a thread of its own, and rethrows what it threw. If `scope` is aborted this throws
// Interrupted and leaves the thread running, so `work` must own all that it touches.
Task<> run_on_thread(asio::io_context* loop, std::function<void()> work, Scope scope);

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
