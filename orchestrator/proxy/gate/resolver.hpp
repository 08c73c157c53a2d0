// Name lookups through the system's resolver, off the event loop.
#pragma once

#include <map>

#include "orchestrator/proxy/stream.hpp"

namespace cordon::proxy {

// Each name gets a thread, so that a slow one delays no other. Callers who ask for a name that is
// being looked up share its answer. Nothing is kept afterwards.
class Resolver {
public:
    explicit Resolver(asio::io_context& loop) : loop_(&loop) {}

    // Addresses and localhost need no lookup. Throws Refusal.
    Task<std::vector<Address>> resolve(Host host, Scope scope);

private:
    struct Lookup;
    std::shared_ptr<Lookup> start(const std::string& name);

    asio::io_context* loop_;
    std::map<std::string, std::shared_ptr<Lookup>> pending_;
};

}  // namespace cordon::proxy
