#include "orchestrator/proxy/server.hpp"

#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/proxy/http/messages.hpp"
#include "orchestrator/support/platform.hpp"

namespace cordon::proxy {
namespace {

using namespace std::chrono_literals;

// No protocol to explain a failure in, so the client is reset.
Task<> relay_to(Session* session, Task<std::unique_ptr<Stream>> connecting,
                std::function<void(const Refusal&)> on_failure) {
    std::unique_ptr<Stream> server;
    try {
        server = co_await session->await_connection(std::move(connecting));
    } catch (const Refusal& refusal) {
        on_failure(refusal);
    }
    if (!server) co_return session->client.reset();
    co_await session->relay(server.get());
}

Task<> forward_to(Session* session, Gate* gate, Target target) {
    Route route;
    std::unique_ptr<Stream> server;
    try {
        route = co_await session->admit(gate, target, target.text(), Traffic::tunnel);
        server = co_await session->await_connection(gate->tunnel(route, session->upstream));
    } catch (const Refusal& refusal) {
        if (refusal.cause() != Cause::denied) gate->observer().warn(refusal.what());
    }
    if (!server) co_return session->client.reset();
    co_await serve_tunnel(session, gate, std::move(route), std::move(server));
}

}  // namespace

void Server::proxy_http(Door door) {
    listen(
        std::move(door), [this](Session* session) { return serve_http(session, &gate_); },
        http::own_response(503, concat("a sandbox can have ", most_connections, " connections at once")));
}

void Server::proxy_socks(Door door) {
    listen(std::move(door), [this](Session* session) { return serve_socks(session, &gate_); });
}

void Server::forward_through_gate(Fd listener, const Target& target) {
    Listener& added = listen({std::move(listener)}, [this, target](Session* session) {
        return forward_to(session, &gate_, target);
    });
    added.forwards_to = target;
}

void Server::set_rules(const HostRules& hosts) {
    // Which addresses a session's name led to is not kept.
    const bool denies_new_address = std::ranges::any_of(hosts.denied, [&](const HostRule& rule) {
        const auto is_same = [&](const HostRule& old) { return old.pattern.text() == rule.pattern.text(); };
        return rule.pattern.kind == HostPattern::Kind::addresses &&
               std::ranges::none_of(gate_.hosts().denied, is_same);
    });
    gate_.set_rules(hosts);
    for (const Session* session : sessions_) {
        if (session->target && (denies_new_address || judge_target(hosts, *session->target))) {
            session->abort();
        }
    }
    const std::vector<Target> forwarded = hosts.forwarded();
    std::erase_if(listeners_, [&](const Listener& listener) {
        return listener.forwards_to && !contains(forwarded, *listener.forwards_to);
    });
}

void Server::forward_to_own_proxy(Door door, uint16_t port, std::string_view protocol) {
    const std::string complaint = concat("cannot reach your ", protocol, " proxy on port ", port, ": ");
    listen(std::move(door), [this, port, complaint](Session* session) {
        return relay_to(
            session, dial(loop_, loopback_addresses(), port, session->upstream, host_socket),
            [this, complaint](const Refusal& refusal) { gate_.observer().warn(complaint + refusal.what()); });
    });
}

void Server::publish(Fd listener, uint16_t port, const SocketSource& inside) {
    Listener& added = listen({std::move(listener)}, [this, port, inside](Session* session) {
        // That the server inside is not up yet is nothing to warn of.
        return relay_to(session, dial(loop_, loopback_addresses(), port, session->upstream, inside),
                        [this, port](const Refusal& refusal) {
                            gate_.observer().trace(concat("published port ", port, ": ", refusal.what()));
                        });
    });
    added.is_inside = false;
}

Server::Listener& Server::listen(Door door, std::function<Task<>(Session*)> serve,
                                 std::string answer_when_full) {
    Listener& added =
        listeners_.emplace_back(Listener{nullptr, door.port, std::move(serve), std::move(answer_when_full)});
    added.login = std::move(door.login);
    if (!door.socket) return added;
    added.socket = std::make_unique<Watched>(*loop_, std::move(door.socket));
    added.retry = std::make_unique<Alarm>(*loop_);
    added.socket->whenever_readable([this, &added] { accept_all(added); });
    return added;
}

// A client that has left looks like one that only closed its sending side, so its session lasts for as
// long as a quiet server keeps it. Those give way when room is needed, as do those that have not logged in.
bool Server::make_room() {
    if (sessions_.size() < most_connections) return true;
    std::erase_if(sessions_, [](Session* session) {
        const bool is_spare = session->is_stranger() ||
                              (!session->is_sending() && session->client.shows(platform::peer_has_finished));
        if (is_spare) session->abort();
        return is_spare;
    });
    return sessions_.size() < most_connections;
}

bool Server::any_is_sending() const {
    return std::ranges::any_of(sessions_, &Session::is_sending);
}

void Server::accept_all(Listener& listener) {
    // Bounded, so that a flood of connections leaves time for the rest.
    for (size_t taken = 0; taken < most_connections; ++taken) {
        Fd accepted = platform::accept(listener.socket->get());
        if (!accepted && errno == EAGAIN) return;
        if (!accepted && errno != ECONNABORTED) {
            // The connection stays queued, so asking again at once would spin.
            gate_.observer().warn(os_error("the proxy cannot accept a connection").message);
            listener.socket->stop_calling_back();
            listener.retry->set(100ms, [this, &listener] {
                listener.socket->whenever_readable([this, &listener] { accept_all(listener); });
            });
            return;
        }
        if (accepted) start_session(listener, std::move(accepted));
    }
}

void Server::start_session(const Listener& listener, Fd accepted, const std::string& process) {
    if (const Status spared = check_can_be_spared(accepted); !spared)
        return gate_.observer().warn(spared.failure().message);
    if (!make_room()) {
        gate_.observer().denied(DenialKind::limit, "another connection",
                                {{Reason::connections_at_once, {concat(most_connections)}}});
        ::send(accepted.get(), listener.answer_when_full.data(), listener.answer_when_full.size(),
               MSG_NOSIGNAL);
        ::shutdown(accepted.get(), SHUT_WR);
        return;
    }
    auto session = std::make_shared<Session>(*loop_, std::move(accepted), listener.is_inside, [this] {
        if (is_draining_ && !any_is_sending()) drained_.cancel();
    });
    session->process = process;
    if (!listener.login.empty()) session->require_login(listener.login);
    sessions_.insert(session.get());
    asio::co_spawn(
        *loop_, listener.serve(session.get()),
        [self = shared_from_this(), session](const std::exception_ptr& failure) {
            session->set_sending(false);
            session->abort();
            self->sessions_.erase(session.get());
            try {
                if (failure) std::rethrow_exception(failure);
            } catch (const Broken& broken) {
                self->gate_.observer().trace(broken.what());
            } catch (const std::exception& unexpected) {
                self->gate_.observer().warn(concat("a proxied connection failed: ", unexpected.what()));
            }
        });
}

Task<> Server::drain(std::chrono::seconds limit) {
    for (Listener& listener : listeners_) {
        if (listener.is_inside && listener.socket) accept_all(listener);
    }
    listeners_.clear();
    is_draining_ = true;
    drained_.expires_after(limit);
    boost::system::error_code cancelled;
    if (any_is_sending()) co_await drained_.async_wait(asio::redirect_error(asio::use_awaitable, cancelled));
    if (!cancelled && any_is_sending()) {
        gate_.observer().warn(concat("a peer did not take all that the command sent within ", limit.count(),
                                     " s, and was reset"));
    }
}

void Server::close() {
    is_closed_ = true;
    names_.reset();
    listeners_.clear();
    for (const Session* session : sessions_) session->abort();
}

}  // namespace cordon::proxy
