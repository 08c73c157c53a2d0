// The filter before the user's ssh-agent. The command talks only to this, and the agent hears from it only
// requests to sign for git with the one key. policy/signing/agent_messages.hpp decides which those are.
#pragma once

#include "orchestrator/diagnostics/violations.hpp"
#include "orchestrator/engine/engine.hpp"
#include "orchestrator/engine/requester.hpp"

namespace cordon {

class SigningFilter {
public:
    // Listens at once, so that a policy can be resolved with its socket. Throws if it cannot.
    SigningFilter(Engine& engine, const Requester& requester);
    SigningFilter(const SigningFilter&) = delete;
    SigningFilter& operator=(const SigningFilter&) = delete;
    // Cuts its connections and removes its socket.
    ~SigningFilter();

    // Canonical.
    const std::string& path() const { return path_; }
    // Nobody is answered before this.
    void serve(const Policy& policy, std::shared_ptr<Audience> audience);

private:
    class Service;

    asio::io_context* loop_;
    std::string path_;
    Watched listener_;
    std::shared_ptr<Service> service_;
};

}  // namespace cordon
