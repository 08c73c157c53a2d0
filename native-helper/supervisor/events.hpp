// What a supervising process sleeps on: its channel and its children.
#pragma once

#include "proto/fd.hpp"

namespace cordon::helper {

class Events {
public:
    // Blocks every signal, so that only SIGKILL and SIGSTOP act on this process.
    static Result<Events> create();

    // Sleeps until a child changes state or `channel` is readable, and says whether it is.
    // A negative channel is not watched.
    Result<bool> wait(int channel);

private:
    Fd child_signals_;
};

}  // namespace cordon::helper
