// An undo or redo that is all or nothing. It is written down first, so that whoever comes next can finish it.
#pragma once

#include "orchestrator/workspace/undo/apply.hpp"

namespace cordon::undo {

// With how much of how much is done.
using Progress = std::function<void(uint64_t done, uint64_t total)>;

struct Pending {
    Side side = Side::before;
    uint32_t number = 0;
    std::vector<uint64_t> steps;  // in order; each has its plan in its folder
    uint64_t entries = 0;
    uint64_t halves_done = 0;
    std::string trouble;  // why it is being reversed, if it is
};

// All need the history's lock. `paths` are those of commands' files that will stay, and that no tool obeys so
// far.
Status write_suspects(const Store& store, std::span<const std::string> paths);
Status write_pending(const Store& store, const Pending& pending);
Result<Pending> read_pending(const Store& store);
// After a failure the tree is as it was, unless the message says that the work is still pending.
Status carry_out(const Store& store, Pending pending, const Progress& progress);

// Keeps out every broker that could write in these steps' trees.
Result<std::vector<Fd>> lock_out_brokers(std::span<const Summary> steps);

}  // namespace cordon::undo
