#include "native-helper/broker/net/datagrams.hpp"

#include <fcntl.h>
#include <sys/socket.h>

#include "native-helper/broker/core/resolve.hpp"
#include "native-helper/broker/net/socket_access.hpp"
#include "proto/base/passing.hpp"

namespace cordon::helper::broker {
namespace {

constexpr size_t most_sockets = 256;
constexpr int packets_per_turn = 64;

bool has_hung_up(int socket) {
    pollfd state{socket, 0, 0};
    return ::poll(&state, 1, 0) > 0 && (state.revents & POLLHUP) != 0;
}

enum class Flow : uint8_t { idle, blocked, ended };

// A packet that cannot be delivered is lost, as datagrams may be. One that finds no room stays queued.
Flow pass_on(int from, int to) {
    static std::array<char, largest_datagram> packet;
    for (int turn = 0; turn < packets_per_turn; ++turn) {
        std::vector<Fd> descriptors;
        const Result<size_t> size = receive_passed(from, packet, descriptors, MSG_PEEK);
        if (size.failure().number == EAGAIN) break;
        if (size.or_empty() == 0 && has_hung_up(from)) return Flow::ended;
        std::vector<int> passed(descriptors.size());
        std::ranges::transform(descriptors, passed.begin(), &Fd::get);
        if (size && send_passing(to, {packet.data(), size.or_empty()}, passed).failure().number == EAGAIN) {
            return Flow::blocked;
        }
        ::recv(from, nullptr, 0, 0);
    }
    return Flow::idle;
}

}  // namespace

Fd Datagrams::make(int flags) {
    errno = EMFILE;
    std::array<int, 2> ends{};
    if (sockets_.size() >= most_sockets ||
        ::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | (flags & SOCK_NONBLOCK), 0, ends.data()) != 0) {
        return {};
    }
    Fd far(ends[1]);
    Routed routed{FileStatus::of(far.get()).inode, Fd(ends[0]),
                  Fd(::socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0))};
    if (!routed.real || ::fcntl(routed.near.get(), F_SETFL, O_NONBLOCK) != 0) return {};
    sockets_.push_back(std::move(routed));
    return far;
}

int Datagrams::behind(const CallingThread& caller, int fd) const {
    if (sockets_.empty()) return -1;
    const auto found = std::ranges::find(sockets_, socket_number(caller, fd), &Routed::number);
    return found != sockets_.end() ? found->real.get() : -1;
}

void Datagrams::watch(std::vector<pollfd>& watched) const {
    for (const Routed& each : sockets_) {
        watched.push_back(each.is_sending ? pollfd{each.real.get(), POLLOUT, 0}
                                          : pollfd{each.near.get(), POLLIN, 0});
        watched.push_back(each.is_receiving ? pollfd{each.near.get(), POLLOUT, 0}
                                            : pollfd{each.real.get(), POLLIN, 0});
    }
}

void Datagrams::advance() {
    std::erase_if(sockets_, [](Routed& each) {
        const Flow out = pass_on(each.near.get(), each.real.get());
        each.is_sending = out == Flow::blocked;
        each.is_receiving = pass_on(each.real.get(), each.near.get()) == Flow::blocked;
        return out == Flow::ended;
    });
}

}  // namespace cordon::helper::broker
