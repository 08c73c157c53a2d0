// What a supervising process sleeps on: its channel and its children.
#pragma once

#include <poll.h>

#include <vector>

#include "proto/base/fd.hpp"

namespace cordon::helper {

// The end of a traced process is told to its tracer, so whoever is killing a tree has to look again.
inline constexpr int patience_while_killing_ms = 10;

class Events {
public:
    // Blocks every signal, so that only SIGKILL and SIGSTOP act on this process.
    static Result<Events> create();

    // Sleeps until a child changes state or an entry is ready, and returns whether the former happened.
    // A negative patience has no end.
    Result<bool> wait(std::vector<pollfd>& watched, int patience_ms);

private:
    Fd child_signals_;
};

}  // namespace cordon::helper
