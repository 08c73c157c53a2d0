// Reading what must not be shown or left in memory.
#pragma once

#include "orchestrator/vault/crypto.hpp"

namespace cordon {

// To the end, less a byte order mark and the last line ends. Throws, naming it as `what`, if it is UTF-16 or
// has more than `limit` bytes.
Sensitive read_sensitive(int fd, size_t limit, std::string_view what);

// A line from the controlling terminal, without echo. Nothing if there is no terminal.
std::optional<Sensitive> ask_unseen(std::string_view prompt);

}  // namespace cordon
