// Lets the sandboxes of one workspace, in any processes, know of each other. It takes locks on the state
// folder, so it writes nothing and ends with its process.
#pragma once

#include <chrono>
#include <cstdint>

#include "orchestrator/workspace/workspace.hpp"
#include "proto/base/fd.hpp"

namespace cordon {

class Presence {
public:
    explicit Presence(const Workspace& workspace);

    void arrive() const;
    void leave() const;
    bool are_others_there() const;

    // For as long as commands are running: which generation of held changes they are shown.
    void show(uint64_t generation) const;
    void stop_showing() const;
    bool do_others_lag_behind(uint64_t generation) const;

private:
    bool control(int command, short type, off_t start, off_t length) const;

    Fd folder_;
    off_t start_;
};

// How long to wait for them. They look ten times a second.
inline constexpr std::chrono::milliseconds patience_with_others(1000);

}  // namespace cordon
