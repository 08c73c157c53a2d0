#include "orchestrator/support/async.hpp"

#include <poll.h>

namespace cordon {

Watched::Watched(asio::io_context& loop, Fd fd) : descriptor_(loop) {
    descriptor_.assign(fd.get());
    fd.release();
}

Task<bool> Watched::readable() {
    while (descriptor_.is_open()) {
        // Asio can wake a waiter for an event that an earlier read has already used up.
        pollfd now{get(), POLLIN, 0};
        if (::poll(&now, 1, 0) > 0) co_return true;
        boost::system::error_code failure;
        co_await descriptor_.async_wait(asio::posix::descriptor_base::wait_read,
                                        asio::redirect_error(asio::use_awaitable, failure));
        if (failure) break;
    }
    co_return false;
}

void Watched::interrupt() {
    if (descriptor_.is_open()) descriptor_.cancel();
}

void Watched::whenever_readable(std::function<void()> callback) {
    callback_ = std::make_shared<std::function<void()>>(std::move(callback));
    wait_for_callback();
}

void Watched::wait_for_callback() {
    descriptor_.async_wait(
        asio::posix::descriptor_base::wait_read,
        [this, wanted = std::weak_ptr(callback_)](const boost::system::error_code& failure) {
            const auto call = wanted.lock();
            if (!call || failure) return;
            wait_for_callback();
            (*call)();
        });
}

void Watched::close() {
    callback_.reset();
    boost::system::error_code ignored;
    std::ignore = descriptor_.close(ignored);
}

Sibling::Sibling(asio::io_context& loop, Task<> task)
    : state_(
          std::make_shared<State>(State{asio::steady_timer(loop, asio::steady_timer::time_point::max())})) {
    asio::co_spawn(loop, std::move(task), [state = state_](const std::exception_ptr& failure) {
        state->done = true;
        state->failure = failure;
        state->wake.cancel();
    });
}

Task<> Sibling::join() {
    boost::system::error_code cancelled;
    if (!state_->done) co_await state_->wake.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
    if (state_->failure) std::rethrow_exception(state_->failure);
}

void Alarm::set(std::chrono::steady_clock::duration delay, std::function<void()> callback) {
    callback_ = std::make_shared<std::function<void()>>(std::move(callback));
    timer_.expires_after(delay);
    // A wait that has already completed cannot be cancelled, so the handler asks whether it is still wanted.
    timer_.async_wait([wanted = std::weak_ptr(callback_)](const boost::system::error_code&) {
        if (const auto call = wanted.lock()) (*call)();
    });
}

void Alarm::cancel() {
    callback_.reset();
    timer_.cancel();
}

}  // namespace cordon
