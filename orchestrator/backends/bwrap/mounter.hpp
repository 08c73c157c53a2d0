// The child that makes a sandbox's mounts. It is forked while bwrap is still starting, which hides its cost.
#pragma once

#include "orchestrator/backends/bwrap/populate.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon::bwrap {

class MounterProcess {
public:
    using Work = std::function<Result<PopulatedRoot>(int mount_namespace)>;
    // If bwrap names the sandbox's first process on `news` before the order comes, the child calls `prepare`.
    struct Ahead {
        int news;
        std::function<void(pid_t first_process)> prepare;
    };
    MounterProcess(asio::io_context& loop, const Work& work, const Ahead& ahead = {-1, nullptr});

    // Throws StalePolicy if a link has appeared on a planned path.
    // Adds to `gaps` what vanished before it could be guarded, and returns the rest.
    Task<PopulatedRoot> populate(int mount_namespace, std::vector<Gap>* gaps);
    // The same in two parts.
    void order(int mount_namespace);
    Task<PopulatedRoot> await_root(std::vector<Gap>* gaps);

private:
    std::unique_ptr<Child> child_;
    std::unique_ptr<Watched> channel_;
};

}  // namespace cordon::bwrap
