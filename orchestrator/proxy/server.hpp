// Accepts on a sandbox's listeners, and owns the sessions that result.
#pragma once

#include "orchestrator/proxy/dns/dns.hpp"
#include "orchestrator/proxy/gate/dial.hpp"
#include "orchestrator/proxy/session.hpp"

namespace cordon::proxy {

inline constexpr size_t most_connections = 1024;

// Where connections arrive: on a listening socket, or else from the broker, in place of any to `port` on the
// loopback. Nobody else can reach one of those.
struct Door {
    Fd socket;
    uint16_t port = 0;
    std::string login;  // USER:PASSWORD, which a proxy then asks of its clients
};

// Sessions keep it alive; `close` ends them.
class Server : public std::enable_shared_from_this<Server> {
public:
    Server(asio::io_context& loop, std::shared_ptr<const NetworkPolicy> policy, Observer observer,
           std::shared_ptr<Inspection> inspection)
        : loop_(&loop),
          gate_(loop, std::move(policy), std::move(observer), std::move(inspection)),
          drained_(loop) {}

    void proxy_http(Door door);
    void proxy_socks(Door door);
    // To `target`, if the policy allows it.
    void forward_through_gate(Fd listener, const Target& target);
    // To the user's own proxy on the host's loopback.
    void forward_to_own_proxy(Door door, uint16_t port, std::string_view protocol);
    // From the host's loopback to the sandbox's, whose sockets `inside` makes.
    void publish(Fd listener, uint16_t port, const SocketSource& inside);

    // Both answer lookups.
    void resolve_datagrams(Fd socket);
    void resolve_streams(Door door);
    // For a connection that the broker made in place of one to `address`.
    void dial_for(Fd connection, const Address& address, uint16_t port, const std::string& process,
                  Fd verdicts);

    // For an address that git is about to be given. Nothing is looked up or dialled. A no is reported if it
    // `is_denial`.
    Task<bool> may_reach(std::string target, bool is_denial);

    // Ends what they no longer allow.
    void set_rules(const HostRules& hosts);
    // With what has been approved.
    const HostRules& rules() const { return gate_.hosts(); }

    // For once the commands are gone: passes on what they sent last, as the kernel would have.
    Task<> drain(std::chrono::seconds limit);
    void close();

private:
    struct Listener {
        std::unique_ptr<Watched> socket;  // may be null
        uint16_t port = 0;
        std::function<Task<>(Session*)> serve;
        std::string answer_when_full;
        bool is_inside = true;
        std::unique_ptr<Alarm> retry;
        std::optional<Target> forwards_to;
        std::string login;
    };

    Listener& listen(Door door, std::function<Task<>(Session*)> serve, std::string answer_when_full = {});
    Task<> serve_lookups(Session* session);
    std::string answer_query(std::string_view query, const std::string& process);
    bool make_room();
    bool any_is_sending() const;
    void accept_all(Listener& listener);
    void start_session(const Listener& listener, Fd accepted, const std::string& process = {});

    asio::io_context* loop_;
    Gate gate_;
    std::list<Listener> listeners_;
    std::unique_ptr<Watched> names_;
    dns::StandIns stand_ins_;
    std::set<Session*> sessions_;
    bool is_draining_ = false;
    bool is_closed_ = false;
    asio::steady_timer drained_;
};

}  // namespace cordon::proxy
