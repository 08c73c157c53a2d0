// Accepts clients until it is told to stop, then ends all that they started.
#pragma once

#include "orchestrator/daemon/listener.hpp"

namespace cordon::daemon {

// Exits the process after SIGTERM, SIGINT or SIGHUP.
[[noreturn]] void serve(Listener& listener);

}  // namespace cordon::daemon
