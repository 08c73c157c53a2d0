// What the daemon holds: its clients, their runs, and kept sandboxes.
#pragma once

#include "orchestrator/engine/execution.hpp"
#include "orchestrator/engine/streams.hpp"
#include "orchestrator/rpc/connection.hpp"

namespace cordon::daemon {

using Clock = std::chrono::steady_clock;

namespace limits {
inline constexpr size_t connections = 1024;
inline constexpr size_t requests_in_flight = 512;
inline constexpr size_t runs = 1024;
inline constexpr size_t sandboxes = 1024;
inline constexpr size_t unread_input = size_t{32} << 20U;
}  // namespace limits

struct Question {
    Change settled;
    std::optional<bool> answer;
    bool is_open = true;
    uint64_t run = 0;  // 0 for a kept sandbox's

    void close() {
        is_open = false;
        settled.announce();
    }
};

struct Client {
    std::shared_ptr<rpc::Connection> connection;
    pid_t pid = 0;
    size_t requests_in_flight = 0;
    std::map<uint64_t, std::shared_ptr<Question>> questions;
    Scope presence;  // aborted when it leaves

    bool is_here() const { return connection->wire().is_open(); }
    bool is_congested() const { return connection->wire().unsent() > rpc::congested; }
};

struct KeptSandbox {
    explicit KeptSandbox(asio::io_context& loop) : idle(loop) {}

    std::string id;
    std::shared_ptr<Client> owner;     // null if it has a name
    std::shared_ptr<Sandbox> sandbox;  // null while it opens
    Scope opening;
    bool is_updating = false;
    std::optional<std::chrono::milliseconds> idle_limit;
    Alarm idle;
    size_t runs = 0;
    Clock::time_point opened = Clock::now();
};

struct ActiveRun {
    uint64_t number = 0;
    std::shared_ptr<Client> client;
    Json request;  // its id
    std::vector<std::string> argv;
    std::string folder;
    std::shared_ptr<KeptSandbox> kept;
    std::unique_ptr<Streams> streams;  // null if the client passed descriptors
    std::unique_ptr<Execution> execution;
    Clock::time_point began = Clock::now();
};

struct Daemon {
    explicit Daemon(asio::io_context& loop) : engine(loop, Engine::Serving::many_runs), changed(loop) {}

    control::Request inheritance = inheritance_of_this_process();
    Caller self = Caller::of_this_process();
    Engine engine;
    Clock::time_point started = Clock::now();

    std::set<std::shared_ptr<Client>> clients;
    std::map<uint64_t, std::shared_ptr<ActiveRun>> runs;
    std::map<std::string, std::shared_ptr<KeptSandbox>> sandboxes;
    size_t sandboxes_closing = 0;
    Change changed;  // when any of those goes
    bool is_stopping = false;

    uint64_t last_number = 0;  // of a run or a question
    uint64_t runs_started = 0;
    uint64_t runs_refused = 0;
    uint64_t callers_refused = 0;
};

// One request, with whom it is from.
struct Call {
    Daemon* daemon;
    std::shared_ptr<Client> client;
    Json id;
    rpc::Params params;
};

}  // namespace cordon::daemon
