#include "orchestrator/rpc/wire.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "orchestrator/rpc/disposal.hpp"
#include "orchestrator/rpc/messages.hpp"
#include "proto/base/passing.hpp"

namespace cordon::rpc {
namespace {

Result<size_t> counted(ssize_t count) {
    if (count < 0) return os_error("the pipe is broken");
    return static_cast<size_t>(count);
}

}  // namespace

Wire::Wire(asio::io_context& loop, Fd input, Fd output)
    : input_(loop, std::move(input)), patience_(loop), progress_(loop) {
    if (output) output_.emplace(loop, std::move(output));
}

// False at the end of input.
bool Wire::fill() {
    std::array<char, size_t{64} * 1024> buffer;
    const Result<size_t> count = output_ ? counted(::read(input_.get(), buffer.data(), buffer.size()))
                                         : receive_passed(input_.get(), buffer, descriptors_);
    if (count.failure().number == EMFILE || descriptors_.size() > most_passed_fds) {
        throw Fault(Code::limit, "too many descriptors are open to take more");
    }
    if (!count) return count.failure().number == EAGAIN;
    lines_.add({buffer.data(), *count});
    return *count > 0;
}

Task<std::optional<Line>> Wire::receive(std::optional<std::chrono::seconds> patience) {
    for (;;) {
        // A peer that always has more must not keep the loop to itself.
        co_await give_way();
        if (std::optional<Line> line = lines_.take()) co_return line;
        bool is_late = false;
        if (patience && !output_ && lines_.is_midway()) {
            patience_.set(*patience, [&] {
                is_late = true;
                // Wakes the reader alone, which an interruption would not.
                ::shutdown(input_.get(), SHUT_RD);
            });
        }
        const bool open = co_await input_.readable();
        patience_.cancel();
        if (is_late) {
            throw Fault(Code::not_a_request, "a message was left unfinished for ", patience->count(), " s");
        }
        if (!open) co_return std::nullopt;
        if (fill()) continue;
        // The last line may lack its end.
        lines_.add("\n");
        co_return lines_.take();
    }
}

void Wire::send(const Json& message, std::vector<Fd> descriptors) {
    if (!is_open()) return;
    Piece& piece = queue_.emplace_back(Piece{to_text(message), std::move(descriptors)});
    piece.bytes += '\n';
    unsent_ += piece.bytes.size();
    if (queue_.size() == 1) flush();
}

void Wire::flush() {
    while (!queue_.empty()) {
        Piece& piece = queue_.front();
        const std::string_view rest = std::string_view(piece.bytes).substr(piece.sent);
        std::vector<int> passed;
        std::ranges::transform(piece.descriptors, std::back_inserter(passed), &Fd::get);
        const Result<size_t> count = output_ ? counted(::write(sink().get(), rest.data(), rest.size()))
                                             : send_passing(sink().get(), rest, passed);
        if (count.failure().number == EAGAIN) {
            sink().when_writable([this] { flush(); });
            break;
        }
        if (!count) {
            // What the peer said before it left can still be read.
            queue_.clear();
            unsent_ = 0;
            break;
        }
        piece.descriptors.clear();
        piece.sent += *count;
        unsent_ -= *count;
        if (piece.sent == piece.bytes.size()) queue_.pop_front();
    }
    progress_.announce();
}

Task<> Wire::drained_to(size_t bytes) {
    while (unsent_ > bytes) co_await progress_.wait();
}

void Wire::finish_sending() {
    ::shutdown(sink().get(), SHUT_WR);
}

Task<> Wire::hung_up() {
    co_await sink().hung_up();
}

void Wire::let_go_of_descriptors() {
    if (!distrusts_peer_ || !input_.is_open()) return;
    // What is unread may carry more of them.
    ::shutdown(input_.get(), SHUT_RD);
    if (char byte = 0; ::recv(input_.get(), &byte, 1, MSG_PEEK | MSG_DONTWAIT) > 0) {
        descriptors_.emplace_back(::fcntl(input_.get(), F_DUPFD_CLOEXEC, 0));
    }
    input_.close();
    dispose_of(take_descriptors());
}

void Wire::close() {
    let_go_of_descriptors();
    input_.close();
    sink().close();
    queue_.clear();
    unsent_ = 0;
    progress_.announce();
}

}  // namespace cordon::rpc
