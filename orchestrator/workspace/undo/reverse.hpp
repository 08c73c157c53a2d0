// Undo and redo, from choosing the steps to telling what was done. This may block, and throws.
#pragma once

#include "orchestrator/workspace/undo/history.hpp"
#include "orchestrator/workspace/undo/pending.hpp"

namespace cordon::undo {

struct Reversal {
    Side side = Side::before;        // `after` for a redo
    std::string step;                // a number or a checkpoint; empty for the newest that stands
    std::string folder;              // that the user is in
    std::vector<std::string> paths;  // from there or from the workspace; none for all
    bool is_forced = false;
    bool is_dry_run = false;
};

struct Reversed {
    std::vector<Summary> steps;  // empty if there was nothing to do
    // What happens to the tree. Paths are relative to the workspace.
    std::vector<FileChange> changes;
    std::vector<std::string> conflicts;  // changed since; unless it was forced, nothing was done
    std::vector<std::string> unsaved;
    std::vector<std::string> notices;
    Side side = Side::before;
    bool is_done = false;
};

Reversed reverse(const Workspace& workspace, const Reversal& reversal, const Progress& progress = {});

}  // namespace cordon::undo
