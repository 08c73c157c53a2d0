// The HTTP proxy: CONNECT, absolute-form requests, and those inside an inspected tunnel, each judged on its
// own.
#include <poll.h>

#include "orchestrator/proxy/inspect/exchange.hpp"
#include "orchestrator/proxy/inspect/injection.hpp"
#include "orchestrator/proxy/inspect/inspection.hpp"
#include "orchestrator/proxy/inspect/tls.hpp"
#include "orchestrator/proxy/session.hpp"

namespace cordon::proxy {
namespace {

using namespace std::chrono_literals;
using http::BadMessage;
using http::Framing;
using http::Head;
using http::Parser;

constexpr auto idle_limit = 300s;
constexpr auto half_closed_patience = 30s;

std::string masked(const Masker* masker, std::string text) {
    return masker != nullptr ? masker->whole(std::move(text)) : std::move(text);
}

using Ending = std::function<std::string(const std::vector<http::Header>& trailers)>;

// `masker` may be null. With `last_chunk` the body is sent in chunks.
Task<> copy_body(Stream* from, Parser* parser, Stream* to, Ending last_chunk, std::string before,
                 Masker* masker) {
    for (;;) {
        std::string bytes = parser->take_body(from->received);
        if (masker != nullptr) bytes = masker->feed(bytes);
        if (masker != nullptr && parser->is_done()) bytes += masker->finish();
        if (last_chunk) bytes = http::chunk(bytes);
        if (last_chunk && parser->is_done()) bytes += masked(masker, last_chunk(parser->trailers()));
        if (!before.empty()) bytes.insert(0, std::exchange(before, {}));
        co_await to->write(std::move(bytes));
        if (parser->is_done()) co_return;
        const bool open = co_await from->fill();
        if (!open) parser->end_of_input();
    }
}

class HttpSession {
public:
    HttpSession(Session* session, Gate* gate)
        : session_(session), gate_(gate), client_(session->clients_end()) {}

    void stay_in_tunnel(Route route, std::unique_ptr<Stream> server) {
        tunnel_ = std::move(route);
        unused_ = std::move(server);
    }

    Task<> serve() {
        std::string last_words;
        try {
            for (bool goes_on = true; goes_on;) goes_on = co_await serve_request();
        } catch (const Refusal& refusal) {
            last_words = http::own_response(http::status_for(refusal.cause()), refusal.what());
        } catch (const BadMessage& bad) {
            last_words = http::own_response(bad.status(), bad.what());
        } catch (const Broken& broken) {
            last_words = http::own_response(502, broken.what());
        }
        // Half a response must not pass for a whole one.
        if (is_responding_) co_return session_->client.reset();
        if (!is_handed_over_) co_await session_->say_farewell(std::move(last_words));
    }

private:
    Task<std::optional<Head>> next_request(Parser* parser) {
        session_->set_deadline(server_ ? idle_limit : handshake_limit);
        for (bool begun = false;;) {
            if (std::optional<Head> head = parser->take_head(client_->received)) co_return head;
            if (!client_->received.empty() && !std::exchange(begun, true)) {
                session_->set_deadline(handshake_limit);
            }
            const bool open = co_await client_->fill();
            if (!open) co_return std::nullopt;
        }
    }

    // Whether the connection can take another.
    Task<bool> serve_request() {
        Parser parser = Parser::for_request();
        std::optional<Head> request = co_await next_request(&parser);
        session_->deadline.cancel();
        if (!request) co_return false;
        session_->set_sending(true);
        request_ = std::move(*request);
        exchange_.reset();
        if (tunnel_) co_return co_await forward_in_tunnel(&parser);
        if (session_->is_stranger() && !session_->log_in(http::login_in(request_))) {
            throw BadMessage(407, "this proxy serves one sandbox, whose login is in its $http_proxy");
        }
        if (request_.method != "CONNECT") co_return co_await forward_to_url(&parser);

        if (request_.framing != Framing::none) throw BadMessage(400, "CONNECT has no body");
        const Route route =
            co_await session_->admit(gate_, Target::parse(request_.target), request_.target, Traffic::tunnel);
        server_ = co_await session_->await_connection(gate_->tunnel(route, session_->upstream));
        is_responding_ = true;
        co_await client_->write(std::string(http::tunnel_open));
        co_await serve_tunnel(session_, gate_, route, std::move(server_));
        is_responding_ = false;
        is_handed_over_ = true;
        co_return false;
    }

    Masker* masker() { return exchange_ ? exchange_->masker() : nullptr; }

    std::string head_for_client(const Head& response, bool stays_open) {
        return masked(masker(), http::response_for_client(response, request_, stays_open));
    }

    Task<> switch_protocols(std::string announcement) {
        is_responding_ = true;
        if (masker() != nullptr) server_ = mask_frames(std::move(server_), *masker());
        co_await client_->write(std::move(announcement));
        co_await session_->relay(server_.get());
        is_responding_ = false;
    }

    Task<std::unique_ptr<Stream>> open() {
        std::unique_ptr<Stream> stream = std::move(unused_);
        if (stream && !is_quiet(*stream)) stream.reset();
        if (reading_parent_ != nullptr) {
            stream = co_await gate_->connect(route_, session_->upstream);
        } else if (!stream) {
            stream = co_await gate_->tunnel(route_, session_->upstream);
        }
        if (!tls_name_) co_return stream;
        const Roots* roots = exchange_ ? &gate_->inspection()->roots : nullptr;
        try {
            co_return co_await start_tls(std::move(stream), *tls_name_, roots);
        } catch (const Refusal& refusal) {
            const std::string message =
                concat("cannot speak TLS to ", route_.target.text(), ": ", refusal.what());
            // The client has no certificate to complain of.
            if (exchange_) gate_->observer().warn(message);
            throw Refusal(refusal.cause(), message);
        }
    }

    static bool is_quiet(Stream& server) { return server.received.empty() && !server.socket().shows(POLLIN); }

    // Whether an earlier request's connection is being used again.
    Task<bool> reach(Route route, Traffic traffic, std::optional<Host> tls_name) {
        const ParentProxy* reader = traffic == Traffic::tunnel ? nullptr : route.parent;
        if (reader != nullptr && contains(std::array{"trace", "track"}, ascii_lower(request_.method))) {
            throw BadMessage(405, "TRACE would echo the parent proxy's login");
        }
        // A parent may stop reading after one request and pass the next, login and all, to the origin.
        const bool same_way = server_ && route == route_ && tls_name == tls_name_ && reader == nullptr &&
                              reading_parent_ == nullptr;
        if (same_way && is_quiet(*server_)) co_return true;
        server_.reset();
        route_ = std::move(route);
        tls_name_ = std::move(tls_name);
        reading_parent_ = reader;
        server_ = co_await session_->await_connection(open());
        co_return false;
    }

    Task<bool> forward_in_tunnel(Parser* parser) {
        const Result<http::Url> url =
            http::url_in_tunnel(request_, tunnel_->target, session_->decrypted != nullptr);
        if (!url) gate_->deny(tunnel_->target.text(), bad_traffic(url.failure().message, session_->process));
        return forward(parser, *url, *tunnel_, Traffic::tunnel);
    }

    Task<bool> forward_to_url(Parser* parser) {
        const http::Url url = http::Url::of(request_);
        // A parent that read a WebSocket handshake itself might not leave the connection to the two ends.
        const bool is_websocket =
            http::asks_for_upgrade(request_) && contains(request_.tokens("upgrade"), "websocket");
        const Traffic traffic = url.is_https || is_websocket ? Traffic::tunnel : Traffic::plain_http;
        const Route route = co_await session_->admit(gate_, Target::parse(url.authority, url.default_port()),
                                                     std::string(url.authority), traffic);
        co_return co_await forward(parser, url, route, traffic);
    }

    Task<bool> forward(Parser* parser, http::Url url, Route route, Traffic traffic) {
        if (is_inspected(gate_->policy(), route.target)) {
            exchange_.emplace(*gate_, route.target, session_->process, request_, url);
        }
        // In a tunnel to localhost it may be an address, and the server's certificate be for that alone.
        const Target named = tunnel_ ? Target::parse(url.authority).value() : route.target;
        std::optional<Host> tls_name;
        if (url.is_https) tls_name = named.host;
        is_reused_ = co_await reach(route, traffic, tls_name);
        if (exchange_) exchange_->inject();
        upload_failure_ = nullptr;
        is_uploaded_ = false;
        std::string head = http::request_for_upstream(request_, url, named, reading_parent_);
        const Deferred unwatched([this] { session_->hang_up_watch.cancel(); });
        if (parser->is_done()) {
            co_await upload(parser, std::move(head));
            co_return co_await download();
        }
        // Side by side, since a server may answer before it has read, or wait for the client to ask it to.
        Sibling sending(*session_->loop, upload(parser, std::move(head)));
        std::exception_ptr failure;
        bool goes_on = false;
        try {
            goes_on = co_await download();
        } catch (const std::exception&) {
            failure = std::current_exception();
        }
        if (!sending.is_done()) {
            server_->socket().close();
            session_->client.interrupt();
        }
        co_await sending.join();
        session_->client.resume();
        if (failure) std::rethrow_exception(upload_failure_ ? upload_failure_ : failure);
        co_return goes_on;
    }

    Task<> upload(Parser* parser, std::string head) {
        Ending ending;
        if (request_.framing == Framing::chunked) {
            ending = [this](const std::vector<http::Header>& trailers) {
                return http::last_chunk(exchange_ ? http::confined_trailers(trailers) : trailers);
            };
        }
        try {
            co_await copy_body(client_, parser, server_.get(), ending, std::move(head), nullptr);
            is_uploaded_ = true;
        } catch (const BadMessage&) {
            upload_failure_ = std::current_exception();
            server_->socket().close();
        } catch (const Broken&) {
            // If it is the server that stopped reading, its answer says why.
            if (session_->client.shows(0)) server_->socket().close();
        }
        session_->set_sending(false);
        if (!is_responding_) session_->watch_for_hang_up(half_closed_patience);
    }

    // Nothing if the server closed without a word.
    Task<std::optional<Head>> next_response(Parser* parser) {
        for (;;) {
            if (std::optional<Head> head = parser->take_head(server_->received)) co_return head;
            const bool open = co_await server_->fill();
            if (!open) co_return std::nullopt;
        }
    }

    Task<bool> download() {
        for (;;) {
            Parser parser = Parser::for_response(request_.method == "HEAD");
            std::optional<Head> response = co_await next_response(&parser);
            // The server closed an idle connection just now. Seeing its own close too, the client tries
            // again.
            if (!response && is_reused_) co_return false;
            if (!response) complain("closed the connection without an answer");
            if (reading_parent_ != nullptr) check_parents_answer(*response);
            if (exchange_) exchange_->check(*response);
            if (response->status >= 200) co_return co_await respond(*response, &parser);
            if (response->status == 101) {
                if (!http::asks_for_upgrade(request_) || reading_parent_ != nullptr || !is_uploaded_) {
                    complain("switched protocols unasked");
                }
                co_await switch_protocols(head_for_client(*response, true));
                co_return false;
            }
            if (!request_.is_http10) {
                co_await client_->write(head_for_client(*response, true));
            }
        }
    }

    Task<bool> respond(Head response, Parser* parser) {
        const Framing framing = http::framing_for_client(response, request_);
        const bool stays_open =
            is_uploaded_ && http::wants_to_stay_open(request_) && framing != Framing::until_close;
        std::string head = head_for_client(response, stays_open);
        session_->hang_up_watch.cancel();
        is_responding_ = true;
        const Ending ending = framing == Framing::chunked ? Ending(http::last_chunk) : nullptr;
        co_await copy_body(server_.get(), parser, client_, ending, std::move(head), masker());
        is_responding_ = false;
        const bool is_spent = !http::wants_to_stay_open(response) || http::has_unusual_body(request_);
        if (is_spent && is_uploaded_) server_->socket().close();
        co_return stays_open;
    }

    void check_parents_answer(const Head& response) const {
        gate_->check_login_was_accepted(*reading_parent_, response);
        // Squid's error pages can quote the request's headers.
        if (response.has("x-squid-error") && !reading_parent_->login.empty()) {
            complain(concat("answered ", response.status, " for ", route_.target.text()));
        }
    }

    [[noreturn]] void complain(std::string_view complaint) const {
        if (reading_parent_ != nullptr) gate_->blame_parent(*reading_parent_, Cause::other, complaint);
        throw Refusal(Cause::other, route_.target.text(), " ", complaint);
    }

    Session* session_;
    Gate* gate_;
    Stream* client_;
    std::optional<Route> tunnel_;     // that all requests must keep to, if they come through one
    std::unique_ptr<Stream> unused_;  // the connection that it was opened with

    std::unique_ptr<Stream> server_;
    Route route_;
    std::optional<Host> tls_name_;                 // that the server was verified as
    const ParentProxy* reading_parent_ = nullptr;  // one that gets the request itself, not a tunnel

    Head request_;
    std::optional<Exchange> exchange_;  // if its host is inspected
    std::exception_ptr upload_failure_;
    bool is_reused_ = false;
    bool is_uploaded_ = false;
    bool is_responding_ = false;
    bool is_handed_over_ = false;  // to a tunnel, which ends the connection itself
};

}  // namespace

Task<> serve_http(Session* session, Gate* gate) {
    HttpSession http(session, gate);
    co_await http.serve();
}

Task<> serve_http_in_tunnel(Session* session, Gate* gate, Route route, std::unique_ptr<Stream> server) {
    HttpSession http(session, gate);
    http.stay_in_tunnel(std::move(route), std::move(server));
    co_await http.serve();
}

}  // namespace cordon::proxy
