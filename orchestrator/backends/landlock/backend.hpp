// For where user namespaces are refused: Landlock, seccomp and the broker alone.
#pragma once

#include "orchestrator/backends/backend.hpp"

namespace cordon {

std::unique_ptr<Backend> make_landlock_backend(asio::io_context& loop, const PolicySpec& spec,
                                               UserContext caller);

}  // namespace cordon
