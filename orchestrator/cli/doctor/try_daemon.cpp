#include "orchestrator/cli/client.hpp"
#include "orchestrator/diagnostics/doctor/gather.hpp"
#include "orchestrator/policy/resolve/files.hpp"

namespace cordon::doctor {
namespace {

using State = DaemonFacts::State;

Task<int> ask(asio::io_context* loop, const UserContext* caller, DaemonFacts* facts) {
    const std::chrono::seconds patience(10);
    const std::unique_ptr<cli::Client> client = co_await cli::Client::connect(loop, caller, patience);
    Document status(client->status(), "cordond's status");
    facts->controllers = status.root()["kernel"]["cgroupControllers"].texts();
    facts->state = State::stranger;
    client->require_same_surroundings();
    facts->state = State::ready;
    co_return 0;
}

}  // namespace

DaemonFacts try_daemon(const UserContext& caller) {
    DaemonFacts facts{.socket = caller.socket_path()};
    if (!facts.socket.empty() && exists(facts.socket)) facts.state = State::unusable;
    try {
        asio::io_context loop(1);
        run_to_end(loop, ask(&loop, &caller, &facts));
    } catch (const std::exception& cause) {
        facts.text = cause.what();
    }
    return facts;
}

}  // namespace cordon::doctor
