// Gives a sandbox the listeners that its policy calls for.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/engine/violations.hpp"

namespace cordon {

namespace proxy {
class Server;
}

using Trace = std::function<void(std::string_view)>;

class Network {
public:
    Network(asio::io_context& loop, const NetworkPolicy& policy, const std::shared_ptr<Enclosure>& enclosure,
            const std::shared_ptr<ViolationLog>& log, const Trace& trace);
    Network(const Network&) = delete;
    Network& operator=(const Network&) = delete;
    ~Network();

    static bool is_needed(const NetworkPolicy& policy);

    // Throws if a port cannot be had.
    Task<> listen();
    // For once the commands are gone: what they sent last is still passed on.
    Task<> drain(std::chrono::seconds limit);

    void cut_connections();

private:
    Task<std::vector<Fd>> listeners(uint16_t port, bool inside, bool both_families);

    NetworkPolicy policy_;
    std::shared_ptr<Enclosure> enclosure_;
    std::shared_ptr<proxy::Server> server_;
};

// What the user's own proxies leave to them.
std::vector<std::string> network_gaps(const NetworkPolicy& policy);

}  // namespace cordon
