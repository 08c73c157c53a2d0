// A run's own terminal, so that the command never holds the user's.
#pragma once

#include "proto/wire/control.hpp"

namespace cordon::helper {

struct Terminal {
    Fd master;
    Fd slave;
};

// Makes it the controlling terminal of the caller, which must lead a session.
Result<Terminal> open_terminal(const control::Request& request);

}  // namespace cordon::helper
