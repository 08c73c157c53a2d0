// One accepted connection, whatever its protocol.
#pragma once

#include "orchestrator/proxy/gate/gate.hpp"

namespace cordon::proxy {

inline constexpr std::chrono::seconds handshake_limit(30);

class Session {
public:
    Session(asio::io_context& event_loop, Fd accepted, bool client_is_inside, std::function<void()> on_sent);

    // Notes the target, so that a change of rules can end the session.
    Task<Route> admit(Gate* gate, Result<Target> parsed, std::string asked, Traffic traffic);

    // Runs `connecting`, which works in `upstream`, for at most 30 seconds and only while the client stays.
    Task<std::unique_ptr<Stream>> await_connection(Task<std::unique_ptr<Stream>> connecting);

    // Aborts `upstream` once the client has hung up and `patience` has passed. A client that only closed
    // its sending side looks the same, hence the patience.
    void watch_for_hang_up(std::chrono::seconds patience);

    // Until both directions have ended. What either side has already sent goes first.
    Task<> relay(Stream* server);

    // Sends the last words, and reads on briefly: closing with input unread would reset them away.
    Task<> say_farewell(std::string bytes);

    // Until the client has given `login`, it is not known to be the sandbox's.
    void require_login(std::string login);
    bool needs_login() const { return !login_.empty(); }
    bool is_stranger() const { return needs_login() && !has_logged_in_; }
    bool log_in(std::string_view offered);

    // What the client is spoken to through.
    Stream* clients_end() { return decrypted ? decrypted.get() : &client; }

    void set_deadline(std::chrono::seconds limit);
    void abort() const;

    // Whether something that the sandbox sent may not have been passed on yet.
    bool is_sending() const { return is_sending_; }
    void set_sending(bool sending);

    asio::io_context* loop;
    Scope whole;
    Scope upstream;
    Socket client;
    std::unique_ptr<Stream> decrypted;  // over `client`, if its TLS ends here
    Alarm deadline;
    Alarm hang_up_watch;
    std::optional<Target> target;
    std::string process;  // if the broker has said

private:
    Task<> carry(Stream* from, Stream* to);

    bool client_is_inside_;
    std::string login_;
    bool has_logged_in_ = false;
    bool is_sending_ = true;
    std::function<void()> on_sent_;
    Socket* outer_end_ = nullptr;  // while relaying
};

Task<> serve_http(Session* session, Gate* gate);
Task<> serve_socks(Session* session, Gate* gate);

// Every way out ends here, once the client has been told that `server` is connected.
Task<> serve_tunnel(Session* session, Gate* gate, Route route, std::unique_ptr<Stream> server);
// Reads each request. `server` has not been spoken to yet.
Task<> serve_http_in_tunnel(Session* session, Gate* gate, Route route, std::unique_ptr<Stream> server);

}  // namespace cordon::proxy
