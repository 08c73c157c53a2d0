// Lets a step that has ended take in one more write to a file that it wrote. Otherwise each piece of a large
// file would be a step, with a copy of all the pieces before it.
#pragma once

#include "orchestrator/workspace/undo/outcome.hpp"
#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

class Sequel {
public:
    // Nothing unless the step stands, can take the file back without its present content, has left it as it
    // is `now`, and has no checkpoint after it.
    static std::optional<Sequel> to(const Workspace& workspace, uint64_t step, const std::string& path,
                                    const State& now);

    const std::string& path() const { return path_; }
    // Makes the file, as it is by now, what the step has left. Returns all that the step has changed.
    Result<Outcome> end() const;

private:
    Store store_;
    uint64_t step_ = 0;
    std::string path_;
    State left_;
};

}  // namespace cordon::undo
