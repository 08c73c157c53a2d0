// Namespaces from bwrap, with the helper inside as pid 1.
#pragma once

#include "orchestrator/backends/backend.hpp"

namespace cordon {

// With an empty `program`, bwrap is looked for on the caller's PATH.
std::unique_ptr<Backend> make_bwrap_backend(asio::io_context& loop, std::string program, Caller caller);

}  // namespace cordon
