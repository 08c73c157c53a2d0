// What a supervising process sleeps on: its channel and its children.
#pragma once

#include "proto/fd.hpp"

namespace cordon::helper {

class Events {
public:
    // Blocks every signal, so that only SIGKILL and SIGSTOP act on this process.
    static Result<Events> create();

    struct Ready {
        bool channel = false;
        bool listener = false;
    };

    // Sleeps until a child changes state or a descriptor is readable. A negative one is not watched.
    Result<Ready> wait(int channel, int listener = -1);

private:
    Fd child_signals_;
};

}  // namespace cordon::helper
