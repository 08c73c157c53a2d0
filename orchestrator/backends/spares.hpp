// Sandboxes that are started ahead of time, for policies that have just been used.
#pragma once

#include "orchestrator/support/async.hpp"

namespace cordon {

// For as long as the loop lives. Only the bwrap backend has any.
void keep_spares(asio::io_context& loop, std::chrono::seconds idle_limit);

}  // namespace cordon
