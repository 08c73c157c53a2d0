// A question on the user's terminal while a command runs there, which the command can neither fake nor
// answer.
#pragma once

#include <chrono>
#include <optional>
#include <span>

#include "orchestrator/cli/terminal.hpp"
#include "orchestrator/support/async.hpp"

namespace cordon::cli {

// Each choice gets a number that the command cannot guess, which the user types. Gives the index of the
// choice, or nothing for any other answer or none. One question is put at a time; the others wait. `terminal`
// may be null, and nothing is then asked. `text` is made safe for a terminal.
Task<std::optional<size_t>> put_question(asio::io_context* loop, Terminal* terminal, std::string text,
                                         std::vector<std::string> choices, std::chrono::seconds patience);

}  // namespace cordon::cli
