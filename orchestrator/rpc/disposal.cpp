#include "orchestrator/rpc/disposal.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include <condition_variable>
#include <csignal>
#include <mutex>
#include <thread>

namespace cordon::rpc {
namespace {

// A signal cuts lingering short, and this one is otherwise ignored.
constexpr int nudge = SIGURG;

class Closer {
public:
    Closer() {
        struct sigaction action{};
        action.sa_handler = [](int) {};
        action.sa_flags = SA_RESTART;
        ::sigaction(nudge, &action, nullptr);
    }

    void add(std::vector<Fd>& descriptors) {
        const std::scoped_lock lock(mutex_);
        if (!closing_.joinable()) closing_ = std::thread([this] { close_all(); });
        if (!nudging_.joinable()) nudging_ = std::thread([this] { nudge_while_busy(); });
        for (Fd& each : descriptors) waiting_.push_back(std::move(each));
        is_busy_ = true;
        changed_.notify_all();
    }

private:
    [[noreturn]] void close_all() {
        sigset_t others;
        // Both are macros on macOS.
        sigfillset(&others);
        sigdelset(&others, nudge);
        ::pthread_sigmask(SIG_SETMASK, &others, nullptr);
        for (;;) {
            std::unique_lock lock(mutex_);
            is_busy_ = !waiting_.empty();
            changed_.wait(lock, [&] { return !waiting_.empty(); });
            const std::vector<Fd> taken = std::exchange(waiting_, {});
            lock.unlock();
        }
    }

    [[noreturn]] void nudge_while_busy() {
        for (;;) {
            std::unique_lock lock(mutex_);
            changed_.wait(lock, [&] { return is_busy_; });
            changed_.wait_for(lock, std::chrono::microseconds(200));
            if (is_busy_) ::pthread_kill(closing_.native_handle(), nudge);
        }
    }

    std::mutex mutex_;
    std::condition_variable changed_;
    std::vector<Fd> waiting_;
    bool is_busy_ = false;
    std::thread closing_, nudging_;
};

}  // namespace

void dispose_of(std::vector<Fd> descriptors) noexcept {
    if (descriptors.empty()) return;
    try {
        // Never destroyed, as its threads never end.
        static auto* const closer = new Closer;
        closer->add(descriptors);
    } catch (const std::exception&) {
        descriptors.clear();
    }
}

void LastClose::put_off(const std::vector<Fd>& descriptors) {
    for (const Fd& each : descriptors) {
        if (socket_option(each.get(), SO_TYPE) >= 0)
            copies_.emplace_back(::fcntl(each.get(), F_DUPFD_CLOEXEC, 0));
    }
}

}  // namespace cordon::rpc
