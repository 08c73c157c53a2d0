#include "orchestrator/proxy/stream.hpp"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

namespace cordon::proxy {
namespace {

asio::posix::stream_descriptor adopt(asio::io_context& loop, Fd fd) {
    const int on = 1;
    // The ends have already decided when to send.
    ::setsockopt(fd.get(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    asio::posix::stream_descriptor descriptor(loop, fd.get());
    fd.release();
    descriptor.non_blocking(true);
    return descriptor;
}

}  // namespace

Socket::Socket(asio::io_context& loop, Fd fd, const Scope& scope)
    : descriptor_(adopt(loop, std::move(fd))), hook_(scope, [this] { close(); }) {}

Task<> Socket::wait(asio::posix::descriptor_base::wait_type kind) {
    boost::system::error_code failure;
    if (!is_interrupted_) {
        co_await descriptor_.async_wait(kind, asio::redirect_error(asio::use_awaitable, failure));
    }
    if (failure || is_interrupted_ || !descriptor_.is_open()) throw Broken("the connection was closed");
}

Task<bool> Socket::fill() {
    // Shared, so that an idle connection holds no buffer. On the heap, or every thread would clear one as it
    // starts.
    static thread_local std::vector<char> scratch(size_t{64} * 1024);
    for (;;) {
        co_await readable();
        const ssize_t count = ::recv(fd(), scratch.data(), scratch.size(), 0);
        if (count < 0 && errno == EAGAIN) continue;
        if (count < 0) throw Broken(os_error("cannot receive"));
        received.append(scratch.data(), static_cast<size_t>(count));
        co_return count > 0;
    }
}

Task<> Socket::write(std::string bytes) {
    for (std::string_view rest = bytes; !rest.empty();) {
        const ssize_t count = ::send(fd(), rest.data(), rest.size(), MSG_NOSIGNAL);
        if (count >= 0) {
            rest.remove_prefix(static_cast<size_t>(count));
        } else if (errno == EAGAIN) {
            co_await writable();
        } else {
            throw Broken(os_error("cannot send"));
        }
    }
}

Task<> Socket::finish_sending() {
    ::shutdown(fd(), SHUT_WR);
    co_return;
}

bool Socket::shows(short events) {
    pollfd now{fd(), events, 0};
    return !descriptor_.is_open() || ::poll(&now, 1, 0) > 0;
}

void Socket::interrupt() {
    is_interrupted_ = true;
    if (descriptor_.is_open()) descriptor_.cancel();
}

void Socket::close() {
    boost::system::error_code ignored;
    std::ignore = descriptor_.close(ignored);
}

void Socket::reset() {
    const linger at_once{1, 0};
    ::setsockopt(fd(), SOL_SOCKET, SO_LINGER, &at_once, sizeof at_once);
    close();
}

}  // namespace cordon::proxy
