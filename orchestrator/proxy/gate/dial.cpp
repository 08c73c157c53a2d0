#include "orchestrator/proxy/gate/dial.hpp"

#include <deque>

#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

constexpr std::chrono::milliseconds head_start(250);
constexpr size_t most_addresses = 16;

std::deque<Address> alternating(std::vector<Address> addresses) {
    std::deque<Address> order;
    while (!addresses.empty() && order.size() < most_addresses) {
        auto next = std::ranges::find_if(addresses, [&](const Address& each) {
            return order.empty() || each.is_v4() != order.back().is_v4();
        });
        if (next == addresses.end()) next = addresses.begin();
        order.push_back(*next);
        addresses.erase(next);
    }
    return order;
}

Cause cause_of(int number) {
    switch (number) {
    case ECONNREFUSED: return Cause::refused;
    case ENETUNREACH: return Cause::network_unreachable;
    case EHOSTUNREACH: return Cause::host_unreachable;
    case ETIMEDOUT: return Cause::timed_out;
    default: return Cause::other;
    }
}

// The attempts in flight, behind one descriptor to wait on.
class Race {
public:
    explicit Race(asio::io_context& loop) : outcomes_(loop, platform::new_connection_set()), alarm_(loop) {}

    // False if it failed at once.
    bool enter(Result<Fd> socket, const Address& address, uint16_t port) {
        const Status begun = socket ? begin_connecting(socket->get(), address, port) : socket.failure();
        if (!begun || !platform::add_to_connection_set(outcomes_.get(), socket->get())) {
            note_failure(begun ? errno : begun.failure().number);
            return false;
        }
        attempts_.push_back(std::move(*socket));
        return true;
    }

    // A connected socket; or nothing, if an attempt failed or the head start ran out.
    Task<Fd> next_outcome(bool has_more_to_try) {
        if (has_more_to_try) alarm_.set(head_start, [this] { outcomes_.interrupt(); });
        const bool has_outcome = co_await outcomes_.readable();
        alarm_.cancel();
        const int decided = has_outcome ? platform::take_from_connection_set(outcomes_.get()) : -1;
        if (decided < 0) co_return Fd();

        const auto attempt = std::ranges::find(attempts_, decided, &Fd::get);
        Fd socket = std::move(*attempt);
        attempts_.erase(attempt);
        int number = 0;
        socklen_t length = sizeof number;
        if (::getsockopt(socket.get(), SOL_SOCKET, SO_ERROR, &number, &length) == 0 && number == 0) {
            co_return socket;
        }
        note_failure(number);
        co_return Fd();
    }

    bool is_running() const { return !attempts_.empty(); }
    void give_up() { outcomes_.close(); }
    int failure() const { return failure_; }

private:
    // That one family is missing here says least about the server.
    void note_failure(int number) {
        if (failure_ == 0 || (number != ENETUNREACH && number != EADDRNOTAVAIL && number != EAFNOSUPPORT)) {
            failure_ = number;
        }
    }

    Watched outcomes_;
    Alarm alarm_;
    std::vector<Fd> attempts_;
    int failure_ = 0;
};

}  // namespace

Task<Result<Fd>> host_socket(int family) {
    Result<Fd> socket = new_socket(family);
    if (const Status spared = socket ? check_can_be_spared(*socket) : Status(); !spared)
        co_return spared.failure();
    co_return socket;
}

Task<std::unique_ptr<Stream>> dial(asio::io_context* loop, std::vector<Address> addresses, uint16_t port,
                                   Scope scope, SocketSource source) {
    std::deque<Address> waiting = alternating(std::move(addresses));
    Race race(*loop);
    const Scope::Hook hook(scope, [&] { race.give_up(); });
    while (!waiting.empty() || race.is_running()) {
        if (scope.aborted()) throw Broken("the connection was given up");
        if (!waiting.empty()) {
            const Address address = waiting.front();
            waiting.pop_front();
            Result<Fd> socket = co_await source(family_of(address));
            if (!race.enter(std::move(socket), address, port)) continue;
        }
        Fd connected = co_await race.next_outcome(!waiting.empty());
        if (connected) co_return std::make_unique<Socket>(*loop, std::move(connected), scope);
    }
    throw Refusal(cause_of(race.failure()), std::strerror(race.failure()));
}

}  // namespace cordon::proxy
