// The keeper: a process that holds a private cordond for as long as an agent lives.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"
#include "orchestrator/support/process.hpp"

namespace cordon::cli {

// cordon is the keeper when this is its first argument.
inline constexpr std::string_view keeper_flag = "--keep-daemon-for";

// Returns the daemon's socket, once that listens.
std::string start_daemon_for(const platform::ProcessFacts& agent, const UserContext& caller);

// The keeper's own work. Returns its exit code.
int keep_daemon(std::string_view pid, std::string_view birth, const UserContext& caller);

}  // namespace cordon::cli
