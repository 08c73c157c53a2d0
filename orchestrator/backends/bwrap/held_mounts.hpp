// Mounts held copies into a sandbox that may be running, and takes them away again.
#pragma once

#include <set>

#include "orchestrator/backends/bwrap/mounter.hpp"
#include "orchestrator/backends/held_mount.hpp"

namespace cordon::bwrap {

class HeldMounter {
public:
    HeldMounter(asio::io_context& loop, int mount_namespace);

    // As Enclosure::show_held.
    Task<std::vector<uint64_t>> show(std::vector<HeldMount> wanted);
    void let_go() { namespace_.reset(); }

private:
    asio::io_context* loop_;
    Fd namespace_;
    std::set<uint64_t> made_;  // the numbers of all mounts so far, since one may be out of sight for a while
    std::unique_ptr<MounterProcess> child_;
};

}  // namespace cordon::bwrap
