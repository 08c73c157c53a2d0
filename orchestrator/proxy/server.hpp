// Accepts on a sandbox's listeners, and owns the sessions that result.
#pragma once

#include "orchestrator/proxy/dial.hpp"
#include "orchestrator/proxy/session.hpp"

namespace cordon::proxy {

inline constexpr size_t most_connections = 1024;

// Sessions keep it alive; `close` ends them.
class Server : public std::enable_shared_from_this<Server> {
public:
    Server(asio::io_context& loop, NetworkPolicy policy, Observer observer)
        : loop_(&loop), gate_(loop, std::move(policy), std::move(observer)), drained_(loop) {}

    void proxy_http(Fd listener);
    void proxy_socks(Fd listener);
    // To `target`, if the policy allows it.
    void forward_through_gate(Fd listener, const Target& target);
    // To a loopback port, in the namespace of `source`. `purpose` names it if it cannot be reached.
    void forward(Fd listener, uint16_t port, const SocketSource& source, const std::string& purpose);

    // For once the commands are gone: passes on what they sent last, for at most a second.
    Task<> drain();
    void close();

private:
    struct Listener {
        std::unique_ptr<Watched> socket;
        std::function<Task<>(Session*)> serve;
        std::string answer_when_full;
        std::unique_ptr<Alarm> retry;
    };

    void listen(Fd listener, std::function<Task<>(Session*)> serve, std::string answer_when_full = {});
    void accept_all(Listener& listener);
    void start_session(const Listener& listener, Fd accepted);

    asio::io_context* loop_;
    Gate gate_;
    std::list<Listener> listeners_;
    std::set<Session*> sessions_;
    size_t uploading_ = 0;
    asio::steady_timer drained_;
};

}  // namespace cordon::proxy
