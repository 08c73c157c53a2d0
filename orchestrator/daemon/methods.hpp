// All that a client can ask for. proto/openrpc.json describes the same methods.
#pragma once

#include "orchestrator/daemon/daemon.hpp"
#include "orchestrator/rpc/handover.hpp"

namespace cordon::daemon {

Task<Json> dispatch(Daemon* daemon, std::shared_ptr<Client> client, rpc::Request request);

// runs.cpp
Task<Json> run(Call* call);
Task<Json> write(Call* call);
Task<Json> signal(Call* call);
Task<Json> cancel(Call* call);
Task<Json> resize(Call* call);
// Throws if the client cannot have one more.
void require_room_for_a_run(const Daemon& daemon, const Client& client);

// files.cpp
Task<Json> read_file(Call* call);
Task<Json> write_file(Call* call);
Task<Json> list_files(Call* call);
Task<Json> stat_file(Call* call);
Task<Json> remove_file(Call* call);

// sandboxes.cpp
Task<Json> open(Call* call);
Task<Json> update(Call* call);
Task<Json> close(Call* call);
// One without runs waits to be closed.
void count_run(Daemon* daemon, const std::shared_ptr<KeptSandbox>& kept, int change);
Task<> close_sandbox(Daemon* daemon, std::shared_ptr<KeptSandbox> kept);
void add_host_rules(Json& description, const NetworkPolicy& network);

// holders.cpp
Task<Json> authenticate(Call* call);
// Throws unless the client's token still holds.
void require_token(Daemon* daemon, const Client& client);
// Throws if the holder has to wait.
void charge_request(const Client& client);
// Ends all that belongs to tokens that have expired or were revoked. Throws if their file cannot be read.
void review_tokens(Daemon* daemon);
enum class Share : uint8_t { connections, runs, sandboxes };
// Throws if the holder, which may be null, cannot have one more.
void require_share(const Daemon& daemon, const std::shared_ptr<Holder>& holder, Share share);
void audit_use(Daemon* daemon, const Client& client, std::vector<std::string> words);
void audit_refusal(Daemon* daemon, const Client& client, std::string_view method, std::string_view reason);

// undo.cpp
Task<Json> history(Call* call);
Task<Json> diff(Call* call);
Task<Json> undo_steps(Call* call);
Task<Json> redo_steps(Call* call);
Task<Json> checkpoint(Call* call);

// held.cpp
Task<Json> review(Call* call);
Task<Json> approve(Call* call);
Task<Json> discard(Call* call);

// allow.cpp
Task<Json> allow(Call* call);

// home.cpp
Task<Json> homes(Call* call);

// tokens.cpp
Task<Json> create_token(Call* call);
Task<Json> list_tokens(Call* call);
Task<Json> revoke_token(Call* call);

// parameters.cpp
std::vector<std::string> read_argv(Call& call);
std::optional<std::chrono::milliseconds> read_duration(const Field& field);
// Each is null without its parameter.
std::shared_ptr<KeptSandbox> read_sandbox(Call& call);
std::shared_ptr<rpc::Handover> read_cli(Call& call);
Asker read_asker(Call& call, const Blueprint& blueprint, const Json& about, uint64_t run);
// From `cli`, or else `cwd`, `env`, and `policy` or `settings`; in a kept sandbox, only the caller.
Blueprint read_blueprint(Call& call, const KeptSandbox* kept, const std::shared_ptr<rpc::Handover>& handover);

}  // namespace cordon::daemon
