#include "orchestrator/proxy/session.hpp"

#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/pump.hpp"
#include "orchestrator/support/digest.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

using namespace std::chrono_literals;

constexpr auto farewell_limit = 2s;

}  // namespace

Session::Session(asio::io_context& event_loop, Fd accepted, bool client_is_inside,
                 std::function<void()> on_sent)
    : loop(&event_loop),
      client(event_loop, std::move(accepted), whole),
      deadline(event_loop),
      hang_up_watch(event_loop),
      client_is_inside_(client_is_inside),
      on_sent_(std::move(on_sent)) {}

void Session::require_login(std::string login) {
    login_ = std::move(login);
}

bool Session::log_in(std::string_view offered) {
    // The time that comparing digests takes says nothing of the password.
    has_logged_in_ = sha256_hex(offered) == sha256_hex(login_);
    return has_logged_in_;
}

void Session::abort() const {
    // A part must not pass for the whole.
    if (is_sending_ && outer_end_ != nullptr) outer_end_->reset();
    upstream.abort();
    whole.abort();
}

void Session::set_sending(bool sending) {
    if (std::exchange(is_sending_, sending) && !sending) on_sent_();
}

Task<> Session::carry(Stream* from, Stream* to) {
    const PumpEnd end = co_await pump(from, to);
    if ((from == clients_end()) == client_is_inside_) set_sending(false);
    if (end == PumpEnd::source_broke) {
        to->socket().reset();
        from->socket().close();
    }
    // What the other side sent before it left may still be on its way.
    if (end == PumpEnd::sink_broke) set_deadline(farewell_limit);
}

void Session::set_deadline(std::chrono::seconds limit) {
    deadline.set(limit, [this] { abort(); });
}

// Waiting for the event itself would mean reading what the client sends ahead, without bound.
void Session::watch_for_hang_up(std::chrono::seconds patience) {
    hang_up_watch.set(1s, [this, patience] {
        if (client.shows(0)) return upstream.abort();
        if (!client.shows(platform::peer_has_finished)) return watch_for_hang_up(patience);
        hang_up_watch.set(patience, [this] { upstream.abort(); });
    });
}

Task<Route> Session::admit(Gate* gate, Result<Target> parsed, std::string asked, Traffic traffic) {
    // A question has a deadline of its own.
    deadline.cancel();
    Route route = co_await gate->admit(std::move(parsed), std::move(asked), traffic, process);
    target = route.target;
    co_return route;
}

Task<std::unique_ptr<Stream>> Session::await_connection(Task<std::unique_ptr<Stream>> connecting) {
    deadline.set(handshake_limit, [this] { upstream.abort(); });
    watch_for_hang_up(0s);
    try {
        std::unique_ptr<Stream> stream = co_await std::move(connecting);
        deadline.cancel();
        hang_up_watch.cancel();
        co_return stream;
    } catch (const Broken&) {
        throw Refusal(Cause::timed_out, "no connection", target ? concat(" to ", target->text()) : "",
                      " within ", handshake_limit.count(), " s");
    }
}

Task<> Session::relay(Stream* server) {
    deadline.cancel();
    hang_up_watch.cancel();
    send_unpaced(client.fd());
    set_sending(true);
    outer_end_ = client_is_inside_ ? &server->socket() : &client;
    Sibling upload(*loop, carry(clients_end(), server));
    co_await carry(server, clients_end());
    co_await upload.join();
    outer_end_ = nullptr;
}

Task<> Session::say_farewell(std::string bytes) {
    set_sending(false);
    upstream.abort();
    if (!bytes.empty()) set_deadline(handshake_limit);
    co_await clients_end()->write(std::move(bytes));
    set_deadline(decrypted ? handshake_limit : farewell_limit);
    co_await clients_end()->finish_sending();
    if (decrypted) set_deadline(farewell_limit);
    for (bool open = true; open; open = co_await client.fill()) client.received.clear();
}

}  // namespace cordon::proxy
