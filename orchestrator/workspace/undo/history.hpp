// A workspace's steps, as its owner sees them. All of this may block, and throws, naming the cause.
#pragma once

#include <map>

#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

struct FileChange {
    std::string path;  // relative to the workspace
    std::string_view change;
};

class History {
public:
    enum class Purpose : uint8_t {
        looking,
        changing,  // ends the steps that are being recorded, and keeps others who would change it waiting
    };
    struct Item {
        Summary summary;
        bool is_open = false;  // it is still being recorded
        bool stands = false;   // some of it has not been taken back
    };

    History(Workspace workspace, Purpose purpose);

    const Workspace& workspace() const { return workspace_; }
    // Null if nothing was ever recorded.
    const Store* store() const { return store_ ? &*store_ : nullptr; }
    // Oldest first.
    const std::vector<Item>& items() const { return items_; }
    const std::map<std::string, uint64_t>& checkpoints() const { return checkpoints_; }
    // The steps that cannot be read, each as a message.
    const std::vector<std::string>& damaged() const { return damaged_; }

    Step load(uint64_t id) const;
    // With the held removals that still wait.
    std::vector<FileChange> changes_of(const Step& step) const;
    // A step's number, or the first step after a checkpoint. That one need not exist.
    uint64_t id_of(const std::string& name) const;

private:
    void add(uint64_t id, Purpose purpose);

    void end_open_step(uint64_t id) const;
    bool is_waiting(const Entry& entry) const;

    Workspace workspace_;
    std::optional<Store> store_;
    Locked lock_;
    std::vector<Item> items_;
    std::map<std::string, uint64_t> checkpoints_;
    std::vector<std::string> damaged_;
    mutable std::optional<std::vector<std::string>> held_removals_;
};

// Those that wait for review, as absolute paths.
std::vector<std::string> held_removals(const Workspace& workspace);

// Ends the steps that are being recorded. `name` may be empty. Returns the number of the next step.
uint64_t checkpoint(const Workspace& workspace, const std::string& name);
// Returns how many steps there were.
size_t forget(const Workspace& workspace);

struct Usage {
    uint64_t bytes = 0, steps = 0, workspaces = 0;
};
Usage usage_of_all(const std::string& state);

// Yes if it cannot be told.
bool has_checkpoint_after(const Store& store, uint64_t id);

}  // namespace cordon::undo
