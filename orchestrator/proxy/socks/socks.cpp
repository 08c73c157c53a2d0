// The SOCKS5 proxy.
#include "orchestrator/proxy/session.hpp"
#include "orchestrator/proxy/socks/messages.hpp"

namespace cordon::proxy {
namespace {

template <typename Message>
Task<Message> receive(Stream* client, std::optional<Message> (*take)(std::string&)) {
    for (;;) {
        if (std::optional<Message> message = take(client->received)) co_return std::move(*message);
        const bool open = co_await client->fill();
        if (!open) throw Broken("the client left");
    }
}

Result<Target> target_of(const socks::Request& request) {
    if (request.port == 0) return error("its port is 0");
    return Target{TRY(Host::parse(request.host)), request.port};
}

}  // namespace

Task<> serve_socks(Session* session, Gate* gate) {
    session->set_deadline(handshake_limit);
    const bool needs_login = session->needs_login();
    const auto take_greeting = needs_login ? socks::take_greeting_for_login : socks::take_greeting;
    const bool accepted = co_await receive(&session->client, take_greeting);
    if (!accepted) co_return co_await session->say_farewell(socks::greeting_answer(false));
    co_await session->client.write(socks::greeting_answer(true, needs_login));
    if (needs_login) {
        const std::string login = co_await receive(&session->client, socks::take_login);
        if (!session->log_in(login)) co_return co_await session->say_farewell(socks::login_answer(false));
        co_await session->client.write(socks::login_answer(true));
    }

    const socks::Request request = co_await receive(&session->client, socks::take_request);
    socks::Reply reply = request.verdict;
    Route route;
    std::unique_ptr<Stream> server;
    try {
        if (reply == socks::Reply::succeeded) {
            route = co_await session->admit(gate, target_of(request), concat(request.host, ":", request.port),
                                            Traffic::tunnel);
            server = co_await session->await_connection(gate->tunnel(route, session->upstream));
        }
    } catch (const Refusal& refusal) {
        reply = socks::reply_for(refusal.cause());
    }
    if (!server) co_return co_await session->say_farewell(socks::answer(reply));
    co_await session->client.write(socks::answer(reply));
    co_await serve_tunnel(session, gate, std::move(route), std::move(server));
}

}  // namespace cordon::proxy
