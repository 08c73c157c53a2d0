// The way to `cordon watch`. It listens in the state folder, which no command can reach. Each message is a
// line of JSON on a connection of its own, so a sandbox that nobody watches pays one failed connect for each
// denial, and nothing else.
#pragma once

#include "orchestrator/diagnostics/result.hpp"
#include "orchestrator/support/async.hpp"
#include "orchestrator/workspace/workspace.hpp"

namespace cordon {

// To whether an unlisted host may be reached.
enum class Answer : uint8_t { no, once, always };
inline constexpr std::array<Named<Answer>, 3> answer_names{
    {{"deny", Answer::no}, {"allow", Answer::once}, {"always", Answer::always}}};

inline constexpr std::chrono::seconds patience_with_user(60);

struct HostQuestion {
    std::string target;
    bool can_be_saved = false;
};

std::string watchers_socket(const Workspace& workspace);
// It is there while the watcher has a terminal to ask on.
std::string answerers_socket(const Workspace& workspace);

void tell_watcher(const Workspace& workspace, const Violation& violation);
bool can_watcher_answer(const Workspace& workspace);
// The watcher sends one byte if it takes the question, and later the name of the answer. Nothing if it does
// not take it.
Task<std::optional<Answer>> ask_watcher(asio::io_context* loop, Workspace workspace, HostQuestion question);

}  // namespace cordon
