#include "orchestrator/proxy/gate/resolver.hpp"

#include <fcntl.h>
#include <netdb.h>

#include <atomic>
#include <thread>

#include "orchestrator/proxy/gate/sockets.hpp"
#include "orchestrator/support/latch.hpp"

namespace cordon::proxy {
namespace {

constexpr size_t most_pending = 1024;

}  // namespace

// getaddrinfo cannot be interrupted, so the thread may outlive everyone who asked.
struct Resolver::Lookup {
    Latch finished;
    std::atomic<bool> done = false;
    int failure = 0;
    std::vector<Address> addresses;

    void perform(const std::string& name) {
        addrinfo hints{};
        hints.ai_socktype = SOCK_STREAM;
        addrinfo* found = nullptr;
        failure = ::getaddrinfo(name.c_str(), nullptr, &hints, &found);
        for (const addrinfo* each = found; each != nullptr; each = each->ai_next) {
            const std::optional<Address> address = address_in(each->ai_addr);
            if (address && !contains(addresses, *address)) addresses.push_back(*address);
        }
        if (found != nullptr) ::freeaddrinfo(found);
        done = true;
        finished.open();
    }
};

std::shared_ptr<Resolver::Lookup> Resolver::start(const std::string& name) {
    std::erase_if(pending_, [](const auto& entry) { return entry.second->done.load(); });
    if (const auto found = pending_.find(name); found != pending_.end()) return found->second;
    if (pending_.size() >= most_pending) {
        throw Refusal(Cause::other, "more than ", most_pending, " names are being looked up");
    }
    auto lookup = std::make_shared<Lookup>();
    if (!lookup->finished) throw Refusal(Cause::other, "too many files are open");
    std::thread([lookup, name] { lookup->perform(name); }).detach();
    return pending_[name] = lookup;
}

Task<std::vector<Address>> Resolver::resolve(Host host, Scope scope) {
    std::vector<Address> known;
    if (host.address()) known.push_back(*host.address());
    if (host.is_localhost()) known = loopback_addresses();
    if (!known.empty()) co_return known;

    const std::shared_ptr<Lookup> lookup = start(host.text());
    Watched finished(*loop_, Fd(::fcntl(lookup->finished.get(), F_DUPFD_CLOEXEC, 0)));
    const Scope::Hook hook(scope, [&] { finished.close(); });
    co_await finished.readable();
    if (!lookup->done) throw Broken("the lookup was given up");
    if (lookup->addresses.empty()) {
        throw Refusal(Cause::host_unreachable, "cannot resolve ", host.text(), ": ",
                      ::gai_strerror(lookup->failure));
    }
    co_return lookup->addresses;
}

}  // namespace cordon::proxy
