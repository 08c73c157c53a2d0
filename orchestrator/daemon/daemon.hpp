// What the daemon holds: its clients, their runs, and kept sandboxes.
#pragma once

#include "orchestrator/engine/execution.hpp"
#include "orchestrator/engine/streams.hpp"
#include "orchestrator/rpc/connection.hpp"
#include "orchestrator/rpc/disposal.hpp"
#include "orchestrator/tokens/ceiling.hpp"
#include "orchestrator/tokens/tokens.hpp"

namespace cordon::daemon {

using Clock = std::chrono::steady_clock;

namespace limits {
inline constexpr size_t connections = 1024;
inline constexpr size_t requests_in_flight = 512;
inline constexpr size_t runs = 1024;
inline constexpr size_t sandboxes = 1024;
inline constexpr size_t unread_input = size_t{32} << 20U;
inline constexpr size_t unwritten_files = size_t{128} << 20U;  // of one connection
// Of each of connections, runs and sandboxes. The rest is kept for the owner.
inline constexpr size_t for_a_token_and_its_descendants = 256;
inline constexpr size_t for_all_tokens = 768;
inline constexpr size_t connections_without_a_token = 128;
}  // namespace limits

// A flood of refusals would otherwise rotate the audit log away.
struct RefusalQuota {
    Bucket bucket{{.per_minute = 60, .burst = 100}};
    uint64_t left_out = 0;
};

// Whoever presents one token, on any number of connections.
struct Holder {
    Token token;
    std::shared_ptr<Holder> parent;
    std::shared_ptr<const Ceiling> ceiling;
    UserContext audited_as;
    Bucket bucket;
    Alarm expiry;
    uint64_t last_number = 0;  // its own, or the gaps would tell of others' runs
    std::string why_over;      // empty while the token holds
    RefusalQuota refusals;
};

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

struct KeptSandbox;

struct QueuedFileCall {
    const KeptSandbox* kept = nullptr;
    size_t bytes = 0;         // that it is to write
    bool is_running = false;  // and so counts as a run
};

struct Client {
    std::shared_ptr<rpc::Connection> connection;
    pid_t pid = 0;
    bool needs_token = false;
    std::shared_ptr<Holder> holder;  // null for the owner, and until a token has been presented
    Clock::time_point arrived = Clock::now();
    size_t requests_in_flight = 0;
    std::map<uint64_t, std::shared_ptr<Question>> questions;
    std::list<QueuedFileCall> file_calls;
    Scope presence;  // aborted when it leaves

    // `whose` is null for what is the owner's.
    bool may_see(const std::shared_ptr<Holder>& whose) const {
        return !needs_token || (holder && holder == whose);
    }
    // Each holder has its own names for sandboxes. This is the one that the owner knows it by.
    std::string full_name(std::string_view name) const {
        return holder ? concat(holder->token.id, "/", name) : std::string(name);
    }
    Json requester(std::string_view via) const;

    bool is_here() const { return connection->wire().is_open(); }
    bool is_congested() const { return connection->wire().unsent() > rpc::congested; }
};

struct KeptSandbox {
    explicit KeptSandbox(asio::io_context& loop) : idle(loop) {}

    std::string id;    // as the owner knows it
    std::string name;  // as its holder does
    std::shared_ptr<Holder> holder;
    std::shared_ptr<Client> owner;     // null if it has a name
    std::shared_ptr<Sandbox> sandbox;  // null while it opens
    Scope opening;                     // aborted when it is closed
    bool is_updating = false;
    std::optional<std::chrono::milliseconds> idle_limit;
    Alarm idle;
    size_t runs = 0;
    Clock::time_point opened = Clock::now();

    const std::string& name_for(const Client& client) const { return client.holder ? name : id; }
};

struct ActiveRun {
    uint64_t number = 0;
    std::shared_ptr<Client> client;
    Json request;  // its id
    std::vector<std::string> argv;
    std::string folder;
    std::shared_ptr<KeptSandbox> kept;
    rpc::LastClose passed;
    std::unique_ptr<Streams> streams;  // null if the client passed descriptors
    std::unique_ptr<Execution> execution;
    Clock::time_point began = Clock::now();
};

// The tokens' file, as it was last read.
struct KnownTokens {
    Tokens all;
    Fd file;  // held, so that no newer file can have its inode
    std::string state;
};

struct Daemon {
    explicit Daemon(asio::io_context& loop) : engine(loop, Engine::Serving::many_runs), changed(loop) {}

    UserContext self = UserContext::of_this_process();
    Engine engine;
    Clock::time_point started = Clock::now();

    std::set<std::shared_ptr<Client>> clients;
    std::map<uint64_t, std::shared_ptr<ActiveRun>> runs;
    std::map<std::string, std::shared_ptr<KeptSandbox>> sandboxes;
    size_t sandboxes_closing = 0;
    size_t file_calls_running = 0;
    Change changed;  // when any of those goes
    bool is_stopping = false;

    std::string token_socket;  // canonical
    KnownTokens tokens;
    std::map<std::string, std::shared_ptr<Holder>>
        holders;  // of the tokens that have been presented, and their ancestors
    uint64_t holders_seen = 0;
    RefusalQuota strangers_refusals;

    uint64_t last_number = 0;  // of a run or a question
    uint64_t next_number(const Client& client) {
        return ++(client.holder ? client.holder->last_number : last_number);
    }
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
    std::function<void()> require_room_in_batch;  // for one that begins only after a wait
};

}  // namespace cordon::daemon
