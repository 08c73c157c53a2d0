// The child that furnishes a sandbox. It is forked while bwrap is still starting, which hides its cost.
#pragma once

#include "orchestrator/backends/bwrap/plan.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon::bwrap {

class FurnisherProcess {
public:
    FurnisherProcess(asio::io_context& loop, const Plan& plan);

    // Throws StalePolicy if a link has appeared on a planned path.
    // Returns a list of the paths that vanished before they could be guarded.
    Task<std::string> furnish(int mount_namespace);

private:
    std::unique_ptr<Child> child_;
    std::unique_ptr<Watched> channel_;
};

}  // namespace cordon::bwrap
