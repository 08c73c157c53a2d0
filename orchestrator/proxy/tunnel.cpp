// What becomes of a connection once it is made, by whichever route: it is relayed, or its requests are read.
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/proxy/inspect/inspection.hpp"
#include "orchestrator/proxy/inspect/tls.hpp"
#include "orchestrator/proxy/session.hpp"

namespace cordon::proxy {
namespace {

constexpr char tls_alert = 0x15;
constexpr char tls_handshake = 0x16;

Task<> listen_to_server(Stream* server, Socket* client) {
    try {
        const bool has_spoken = co_await server->fill();
        if (has_spoken) client->interrupt();
    } catch (const Broken&) {
        // The first request will dial again.
        co_return;
    }
}

// In some protocols the server speaks first. False if the client left without a word.
Task<bool> await_first_words(Session* session, Stream* server) {
    Socket& client = session->client;
    if (!client.received.empty() || !server->received.empty()) co_return true;
    Sibling listening(*session->loop, listen_to_server(server, &client));
    try {
        co_await client.fill();
    } catch (const Broken&) {
        client.received.clear();
    }
    server->socket().interrupt();
    co_await listening.join();
    server->socket().resume();
    client.resume();
    co_return !client.received.empty() || !server->received.empty();
}

// A web server would take "SSH-2.0 / HTTP/1.1" for a request, so the whole line must be there.
bool is_ssh_greeting(std::string_view bytes) {
    const size_t end = bytes.find('\n');
    return bytes.starts_with("SSH-") && end != std::string_view::npos &&
           ascii_lower(bytes.substr(0, end)).find("http/") == std::string::npos;
}

// TLS servers skip a warning that comes before the handshake, and take a hello in the format of SSL 2.
bool could_lead_to_tls(std::string_view bytes) {
    const bool is_old_hello =
        (static_cast<uint8_t>(bytes.front()) & 0x80U) != 0 && (bytes.size() < 3 || bytes[2] == 1);
    return bytes.front() == tls_alert || is_old_hello;
}

// A secret that is bound to a whole host must not cut off its ssh or its database. But where the secret can
// go, an answer that holds it must not come back unread.
bool may_pass_unread(const NetworkPolicy& policy, const Target& target, std::string_view first_words) {
    if (has_request_rules(policy, target)) return false;
    if (is_ssh_greeting(first_words)) return true;
    const auto expects_http = [&](const SecretBinding& secret) {
        return std::ranges::any_of(secret.hosts, [&](const HostPattern& host) {
            return host.matches(target) && (host.port != 0 || secret.allows_plain_http);
        });
    };
    return target.port != 80 && target.port != 443 && !could_lead_to_tls(first_words) &&
           first_words.find(" HTTP/1.") == std::string_view::npos &&
           std::ranges::none_of(policy.secrets, expects_http);
}

bool could_be_http(std::string_view bytes) {
    const std::string_view method = bytes.substr(0, bytes.find(' '));
    return !method.empty() && std::ranges::all_of(method, [](char letter) {
        return (letter >= 'A' && letter <= 'Z') || letter == '-';
    });
}

void cut_off(Session* session, Gate* gate, const Target& target, std::string finding, Remedy remedy = {}) {
    gate->observer().denied(DenialKind::network, target.text(),
                            bad_traffic(std::move(finding), session->process, std::move(remedy)));
    session->client.reset();
}

Task<> end_tls(Session* session, Gate* gate, Route route, std::unique_ptr<Stream> server) {
    Inspection& inspection = *gate->inspection();
    const TlsSettings& settings = gate->policy().tls;
    const Target& target = route.target;
    if (matches_any(settings.excluded, target)) {
        co_return cut_off(session, gate, target,
                          "it has request rules, and is in tlsTerminate.excludeDomains");
    }
    if (settings.most_tunnels != 0 && inspection.tunnels >= settings.most_tunnels) {
        co_return cut_off(session, gate, target, "too many at once",
                          {Remedy::raise_limit, "tlsTerminate.maxTunnels"});
    }
    ++inspection.tunnels;
    const Deferred counted([&inspection] { --inspection.tunnels; });

    Accepted accepted = co_await accept_tls(&session->client, target.host, inspection.authority.get());
    if (session->whole.aborted()) co_return;
    const Result<Host> named = Host::parse(accepted.server_name);
    if (!accepted.server_name.empty() && !(named && http::is_same_host(*named, target.host))) {
        co_return cut_off(session, gate, target,
                          concat("its TLS handshake names another host, ", quote(accepted.server_name)));
    }
    if (!accepted.stream) {
        co_return gate->observer().warn(concat(
            "a client broke off TLS with ", target.text(), " (", accepted.failure,
            "); it must trust the authority in $SSL_CERT_FILE, since cordon reads requests to that host"));
    }
    session->decrypted = std::move(accepted.stream);
    co_await serve_http_in_tunnel(session, gate, std::move(route), std::move(server));
}

}  // namespace

Task<> serve_tunnel(Session* session, Gate* gate, Route route, std::unique_ptr<Stream> server) {
    const NetworkPolicy& policy = gate->policy();
    if (!is_inspected(policy, route.target)) co_return co_await session->relay(server.get());

    const std::chrono::milliseconds limit = policy.tls.handshake_limit.value_or(handshake_limit);
    session->deadline.set(limit, [session, gate, limit, target = route.target] {
        cut_off(session, gate, target, concat("no handshake or request within ", limit.count(), " ms"),
                {Remedy::raise_limit, "tlsTerminate.handshakeTimeoutMs"});
        session->abort();
    });
    const bool has_begun = co_await await_first_words(session, server.get());
    if (!has_begun) co_return;
    const std::string& sent = session->client.received;
    if (sent.starts_with(tls_handshake)) {
        co_await end_tls(session, gate, std::move(route), std::move(server));
    } else if (may_pass_unread(policy, route.target, sent.empty() ? server->received : sent)) {
        co_await session->relay(server.get());
    } else if (could_be_http(sent)) {
        co_await serve_http_in_tunnel(session, gate, std::move(route), std::move(server));
    } else {
        cut_off(session, gate, route.target, "its requests must be read, and this is neither TLS nor HTTP",
                {Remedy::advice, "a port in the host of each secret and request rule"});
    }
}

}  // namespace cordon::proxy
