// What a supervising process sleeps on: its channel and its children.
#pragma once

#include <poll.h>

#include <vector>

#include "proto/fd.hpp"

namespace cordon::helper {

class Events {
public:
    // Blocks every signal, so that only SIGKILL and SIGSTOP act on this process.
    static Result<Events> create();

    // Sleeps until a child changes state or an entry is ready, and returns whether the former happened.
    Result<bool> wait(std::vector<pollfd>& watched, bool is_killing);

private:
    Fd child_signals_;
};

}  // namespace cordon::helper
