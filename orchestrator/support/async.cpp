#include "orchestrator/support/async.hpp"

#include <fcntl.h>
#include <poll.h>

#include <atomic>
#include <boost/asio/post.hpp>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "orchestrator/support/latch.hpp"

namespace cordon {
namespace {

// A job never waits for another. But a thread that has done one stays a while, as starting it is slow.
class Workers {
public:
    // Never destroyed, since its threads outlive `main`.
    static Workers& all() {
        static auto* const workers = new Workers;
        return *workers;
    }

    void start(std::function<void()> job) {
        std::unique_lock lock(mutex_);
        if (idle_ > jobs_.size()) {
            jobs_.push_back(std::move(job));
            lock.unlock();
            return has_job_.notify_one();
        }
        lock.unlock();
        std::thread([this, next = std::move(job)]() mutable {
            for (; next; next = await_job()) std::exchange(next, nullptr)();
        }).detach();
    }

private:
    // Null if the thread is to end.
    std::function<void()> await_job() {
        constexpr size_t most_idle = 4;
        std::unique_lock lock(mutex_);
        if (idle_ >= most_idle) return nullptr;
        ++idle_;
        const bool has_one =
            has_job_.wait_for(lock, std::chrono::minutes(1), [this] { return !jobs_.empty(); });
        --idle_;
        if (!has_one) return nullptr;
        std::function<void()> job = std::move(jobs_.front());
        jobs_.pop_front();
        return job;
    }

    std::mutex mutex_;
    std::condition_variable has_job_;
    std::deque<std::function<void()>> jobs_;
    size_t idle_ = 0;
};

}  // namespace

Watched::Watched(asio::io_context& loop, Fd fd) : descriptor_(loop) {
    descriptor_.assign(fd.get());
    fd.release();
    descriptor_.native_non_blocking(true);
}

Task<bool> Watched::readable() {
    return shows(POLLIN, asio::posix::descriptor_base::wait_read);
}

Task<bool> Watched::writable() {
    return shows(POLLOUT, asio::posix::descriptor_base::wait_write);
}

Task<bool> Watched::hung_up() {
    return shows(0, asio::posix::descriptor_base::wait_error);
}

Task<bool> Watched::shows(short events, asio::posix::descriptor_base::wait_type kind) {
    while (descriptor_.is_open()) {
        // Asio can wake a waiter for an event that an earlier read has already used up.
        pollfd now{get(), events, 0};
        if (::poll(&now, 1, 0) > 0) co_return true;
        boost::system::error_code failure;
        co_await descriptor_.async_wait(kind, asio::redirect_error(asio::use_awaitable, failure));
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

void Watched::when_writable(std::function<void()> callback) {
    write_callback_ = std::make_shared<std::function<void()>>(std::move(callback));
    descriptor_.async_wait(asio::posix::descriptor_base::wait_write,
                           [wanted = std::weak_ptr(write_callback_)](const boost::system::error_code&) {
                               if (const auto call = wanted.lock()) (*call)();
                           });
}

void Watched::close() {
    callback_.reset();
    write_callback_.reset();
    boost::system::error_code ignored;
    std::ignore = descriptor_.close(ignored);
}

Task<> Change::wait() {
    boost::system::error_code cancelled;
    co_await timer_.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
}

Task<> give_way() {
    const auto executor = co_await asio::this_coro::executor;
    co_await asio::post(executor, asio::use_awaitable);
}

void detach(asio::io_context& loop, Task<> task) {
    asio::co_spawn(loop, std::move(task), [](const std::exception_ptr& failure) {
        if (failure) std::rethrow_exception(failure);
    });
}

int run_to_end(asio::io_context& loop, Task<int> task) {
    std::optional<int> outcome;
    asio::co_spawn(loop, std::move(task), [&](const std::exception_ptr& failure, int value) {
        if (failure) std::rethrow_exception(failure);
        outcome = value;
        loop.stop();
    });
    loop.run();
    return outcome.value();
}

Task<> run_on_thread(asio::io_context* loop, std::function<void()> work, Scope scope) {
    struct State {
        Latch finished;
        std::atomic<bool> done = false;
        std::exception_ptr failure;
    };
    const auto state = std::make_shared<State>();
    Fd watched(::fcntl(state->finished.get(), F_DUPFD_CLOEXEC, 0));
    if (!watched) throw Failure("cannot start a thread: ", std::strerror(EMFILE));
    Watched finished(*loop, std::move(watched));
    Workers::all().start([state, job = std::move(work)] {
        try {
            job();
        } catch (const std::exception&) {
            state->failure = std::current_exception();
        }
        state->done = true;
        state->finished.open();
    });

    const Scope::Hook hook(scope, [&] { finished.close(); });
    co_await finished.readable();
    if (!state->done) throw Interrupted("interrupted");
    if (state->failure) std::rethrow_exception(state->failure);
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
