// Serves programs that know of no proxy: their lookups, and the connections that the broker hands over.
#include <netinet/in.h>

#include "orchestrator/proxy/server.hpp"
#include "proto/wire/control.hpp"

namespace cordon::proxy {
namespace {

using control::Type;

int errno_for(Cause cause) {
    switch (cause) {
    case Cause::denied: return EACCES;
    case Cause::refused: return ECONNREFUSED;
    case Cause::timed_out: return ETIMEDOUT;
    case Cause::network_unreachable: return ENETUNREACH;
    default: return EHOSTUNREACH;
    }
}

// The broker holds the caller's connect open for a while, to give it a true errno.
Task<> serve_dial(Session* session, Gate* gate, Target target, std::shared_ptr<Fd> verdicts) {
    Route route;
    std::unique_ptr<Stream> server;
    try {
        route = co_await session->admit(gate, target, target.text(), Traffic::tunnel);
        std::ignore = control::send(verdicts->get(), Type::ready);
        server = co_await session->await_connection(gate->tunnel(route, session->upstream));
    } catch (const Refusal& refusal) {
        // Otherwise the program would see only a reset.
        if (!control::send(verdicts->get(), Type::failed, errno_for(refusal.cause())) &&
            refusal.cause() != Cause::denied) {
            gate->observer().warn(refusal.what());
        }
    }
    if (!server) co_return session->client.reset();
    std::ignore = control::send(verdicts->get(), Type::socket);
    *verdicts = Fd();
    co_await serve_tunnel(session, gate, std::move(route), std::move(server));
}

}  // namespace

void Server::dial_for(Fd connection, const Address& address, uint16_t port, const std::string& process,
                      Fd verdicts) {
    if (is_closed_) return;
    const bool is_localhost = classify(address) == AddressClass::unspecified ||
                              address == Address::loopback_v4() || address == Address::loopback_v6();
    const auto door = std::ranges::find_if(
        listeners_, [&](const Listener& each) { return !each.socket && each.port == port && is_localhost; });
    if (door != listeners_.end()) {
        std::ignore = control::send(verdicts.get(), Type::socket);
        return start_session(*door, std::move(connection), process);
    }
    Target target{is_localhost ? Host::parse("localhost").value() : stand_ins_.host_at(address), port};
    // It may be allowed under a name beneath localhost.
    for (const Target& allowed : is_localhost ? gate_.hosts().forwarded() : std::vector<Target>()) {
        if (allowed.port == port) target = allowed;
    }
    Listener handed_over;
    handed_over.serve = [this, target, channel = std::make_shared<Fd>(std::move(verdicts))](
                            Session* session) { return serve_dial(session, &gate_, target, channel); };
    start_session(handed_over, std::move(connection), process);
}

Task<bool> Server::may_reach(std::string target, bool is_denial) {
    // Then it is the user's own proxy that knows.
    if (gate_.policy().own_http_proxy != 0) co_return true;
    const std::shared_ptr<Server> kept_alive = shared_from_this();
    if (!is_denial) {
        const Result<Target> parsed = Target::parse(target);
        if (!parsed) co_return false;
        const std::optional<Denial> denial = co_await gate_.judge(*parsed);
        co_return !denial;
    }
    try {
        co_await gate_.admit(Target::parse(target), target, Traffic::tunnel, "git");
    } catch (const Refusal&) {
        co_return false;
    }
    co_return true;
}

void Server::resolve_streams(Door door) {
    listen(std::move(door), [this](Session* session) { return serve_lookups(session); });
}

// Each message follows its length, in two bytes.
Task<> Server::serve_lookups(Session* session) {
    session->set_sending(false);
    for (;;) {
        session->set_deadline(handshake_limit);
        std::string& input = session->client.received;
        while (!dns::framed_message(input)) {
            const bool has_more = co_await session->client.fill();
            if (!has_more) co_return;
        }
        const std::string_view query = *dns::framed_message(input);
        const std::string answer = answer_query(query, session->process);
        if (answer.empty()) co_return;
        input.erase(0, query.size() + 2);
        co_await session->client.write(dns::framed(answer));
    }
}

void Server::resolve_datagrams(Fd socket) {
    names_ = std::make_unique<Watched>(*loop_, std::move(socket));
    names_->whenever_readable([this] {
        std::array<char, 1024> packet;
        sockaddr_in from{};
        socklen_t size = sizeof from;
        const ssize_t length = ::recvfrom(names_->get(), packet.data(), packet.size(), 0,
                                          reinterpret_cast<sockaddr*>(&from), &size);
        const std::string answer =
            length > 0 ? answer_query({packet.data(), static_cast<size_t>(length)}, {}) : "";
        if (!answer.empty()) {
            ::sendto(names_->get(), answer.data(), answer.size(), 0, reinterpret_cast<sockaddr*>(&from),
                     size);
        }
    });
}

std::string Server::answer_query(std::string_view query, const std::string& process) {
    const std::optional<dns::Question> question = dns::parse_query(query);
    if (!question) return {};
    const Result<Host> host = Host::parse(question->name);
    if (!host || host->address()) return dns::answer(query, *question, dns::Outcome::no_such_name, {});
    if (host->is_localhost()) {
        return dns::answer(query, *question, dns::Outcome::found, Address::loopback_v4());
    }

    gate_.observer().before_judging();
    std::optional<Denial> denial = judge_name(gate_.hosts(), *host);
    // The question is put when it connects, and the port is known.
    if (denial && !(denial->is_unlisted() && gate_.observer().can_ask())) {
        denial->process = process;
        if (question->wants_ipv4) gate_.observer().denied(DenialKind::network, host->text(), *denial);
        return dns::answer(query, *question, dns::Outcome::no_such_name, {});
    }
    const std::optional<Address> address = stand_ins_.address_for(*host);
    return dns::answer(query, *question, address ? dns::Outcome::found : dns::Outcome::failure, address);
}

}  // namespace cordon::proxy
