// Confines commands with macOS's sandbox-exec and a generated profile.
#pragma once

#include "orchestrator/backends/backend.hpp"

namespace cordon {

// Throws Unavailable on any other system, and for what Seatbelt cannot give.
std::unique_ptr<Backend> make_seatbelt_backend(asio::io_context& loop, const PolicySpec& spec,
                                               UserContext caller);

}  // namespace cordon
