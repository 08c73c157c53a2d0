// A supervisor that is started directly, in no namespaces of its own.
#pragma once

#include "orchestrator/support/child.hpp"

namespace cordon {

struct BareSupervisor {
    // `mode` is the helper's flag, and `input` what it reads as its policy.
    BareSupervisor(asio::io_context& loop, const std::string& helper, std::string mode,
                   std::string_view input);

    // `purpose` names it in an error.
    Task<> await_ready(std::string purpose) const;

    std::unique_ptr<Child> process;
    std::unique_ptr<Watched> channel;
};

}  // namespace cordon
