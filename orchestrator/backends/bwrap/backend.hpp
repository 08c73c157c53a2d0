// Namespaces from bwrap, with the helper inside as pid 1.
#pragma once

#include "orchestrator/backends/backend.hpp"

namespace cordon {

std::unique_ptr<Backend> make_bwrap_backend(asio::io_context& loop, const PolicySpec& spec,
                                            UserContext caller);

}  // namespace cordon
