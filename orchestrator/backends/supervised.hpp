// The engine's end of a supervisor's channels, for any backend that runs the helper as one.
// Whatever arrives here is untrusted once a command has run.
#pragma once

#include "orchestrator/backends/backend.hpp"
#include "orchestrator/backends/supervisor_messages.hpp"

namespace cordon {

inline constexpr std::string_view no_backend = "none";

// Nothing once the channel has closed.
Task<std::optional<control::Message>> receive(Watched* channel);
// The same from a supervisor. Throws on what it may not say at that stage.
Task<std::optional<control::Message>> hear(Watched* channel, Stage stage);

Task<Result<Fd>> request_socket(asio::io_context* loop, Watched* channel, int family, int type);

// From a supervisor's first message. Throws unless it is ready, in namespaces that are not ours.
int new_mount_namespace(const control::Message& first, bool own_network);

// Nothing if the policy has no broker.
Fd open_brokers_lock(const Policy& policy);

// `outer` is what the layers around the supervisor enforce; the run adds its own.
Task<std::unique_ptr<Process>> start_supervised(asio::io_context* loop, Watched* channel, Command command,
                                                Enforcement outer);

}  // namespace cordon
