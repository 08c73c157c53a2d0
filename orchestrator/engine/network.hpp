// Gives a sandbox the listeners that its policy calls for.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/diagnostics/violations.hpp"
#include "orchestrator/engine/engine.hpp"

namespace cordon {

namespace proxy {
class Server;
struct Door;
struct Inspection;
}  // namespace proxy

// Whether an unlisted HOST:PORT may be reached; nothing if no answer came. It does not throw.
using Asker = std::function<Task<std::optional<bool>>(std::string target)>;

// How a sandbox's hosts can come to be more than those of its policy.
struct MoreHosts {
    Asker ask;
    std::function<bool()> can_ask;
    std::function<void()> take_in_saved;
    bool are_possible = false;
};

struct ProxiesOnHost {
    uint16_t http_port = 0;
    uint16_t socks_port = 0;
    std::string login;
};

class Network {
public:
    Network(asio::io_context& loop, const std::shared_ptr<const Policy>& policy,
            const std::shared_ptr<Enclosure>& enclosure, const std::shared_ptr<Audience>& audience,
            const Trace& trace, const MoreHosts& more, std::shared_ptr<proxy::Inspection> inspection);
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    static bool is_needed(const Policy& policy);

    // Throws if a port cannot be had.
    Task<> listen();
    // Where the proxies are on the host's loopback, they have ports and a login that no policy could know.
    const std::optional<ProxiesOnHost>& proxies_on_host() const { return on_host_; }
    // For a sandbox with the broker.
    Task<> serve_lookups();
    decltype(BrokerEvents::dial) dialler() const;
    // HOST:PORT. If not, that is a denial like any other.
    Task<bool> may_reach(std::string target, bool is_denial);
    // One at a time. Throws, and changes nothing, if a newly allowed localhost port cannot be had.
    Task<> set_rules(HostRules hosts);
    // In place of the saved ones that it has. It takes effect at once, but for ports of the host's loopback.
    void set_saved_rules(const std::vector<HostRule>& saved);
    // Brings those ports up to date. Throws if one cannot be had.
    Task<> forward_ports();
    // For once the commands are gone: what they sent last is still passed on.
    Task<> drain(std::chrono::seconds limit);

    void cut_connections();

private:
    Task<> forward_local_ports(std::vector<Target> wanted);
    Task<std::vector<Fd>> listeners(uint16_t port, bool inside, bool both_families);

    Task<proxy::Door> door(uint16_t port);
    void listen_on_host();

    std::shared_ptr<const NetworkPolicy> policy_;  // that it opened with, which the gate shares
    std::optional<ProxiesOnHost> on_host_;
    bool is_brokered_;  // the sandbox shares our network, so nothing listens and its broker hands all over
    bool is_on_host_;   // it shares our network, and may connect to some ports of the loopback
    bool may_get_hosts_;
    std::shared_ptr<Enclosure> enclosure_;
    std::shared_ptr<proxy::Server> server_;
    std::vector<Target> forwarded_;
};

// What the user's own proxies leave to them.
std::vector<Gap> network_gaps(const NetworkPolicy& policy);

}  // namespace cordon
