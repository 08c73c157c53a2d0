// A workspace's folder of steps.
#pragma once

#include <chrono>

#include "orchestrator/workspace/undo/files.hpp"
#include "orchestrator/workspace/undo/step.hpp"
#include "orchestrator/workspace/workspace.hpp"

namespace cordon::undo {

// In a step's folder, beside the slots.
inline constexpr const char* step_name = "step";
inline constexpr const char* journal_name = "journal";  // until it has ended; its recorder keeps it locked
inline constexpr const char* bell_name = "bell";        // a FIFO, on which that can be asked to end it
inline constexpr const char* claim_name = "claimed";    // the bytes that it may use until then
inline constexpr const char* plan_name = "plan";  // what `step` will be after the undo that is under way
// In the store.
inline constexpr const char* pending_name = "pending";    // that undo
inline constexpr const char* suspects_name = "suspects";  // commands' files that it must not make a tool obey

int64_t milliseconds_since_1970();

inline Spot slot_in(int folder, const State& state) {
    return {folder, std::to_string(state.slot)};
}

// An flock, which ends with its process.
class Locked {
public:
    Locked() = default;
    // ETIMEDOUT if another keeps it for too long.
    static Result<Locked> take(int folder, const char* name, std::chrono::milliseconds patience);
    Locked(Locked&&) = default;
    Locked& operator=(Locked&&) = default;
    Locked(const Locked&) = delete;
    Locked& operator=(const Locked&) = delete;
    ~Locked();

    int get() const { return file_.get(); }

private:
    Fd file_;
};

// Only a cache of what the steps say, but for `next_id`.
struct Ledger {
    uint64_t next_id = 1;
    uint64_t bytes = 0;
};

class Store {
public:
    enum class IfAbsent : uint8_t { fail, create };
    // ENOENT if there is none.
    static Result<Store> open(const Workspace& workspace, IfAbsent if_absent);

    const Workspace& workspace() const { return workspace_; }
    const std::string& path() const { return path_; }
    int folder() const { return folder_.get(); }

    // Rising.
    std::vector<uint64_t> ids() const;
    Result<Fd> folder_of(uint64_t id) const;
    bool has(uint64_t id, const char* name) const;
    // ENOENT if the step has no such file.
    Result<Step> read(uint64_t id, const char* name, Depth depth) const;
    Status remove(uint64_t id) const;
    // Takes a step that has ended from another store, and gives it a new number.
    Status adopt(const Store& other, Step& step) const;

    // For whoever changes a step that has ended.
    Result<Locked> lock_history(std::chrono::milliseconds patience) const;
    bool is_undo_pending() const;

    // Under a lock of its own, which is held only briefly.
    Status update_ledger(const std::function<Status(Ledger&)>& change) const;
    uint64_t count_bytes() const;
    Status recount() const;

private:
    Workspace workspace_;
    std::string path_;
    Fd folder_;
};

// Of every workspace. Its path is not known, as it may be gone.
void each_store(const std::string& state, const std::function<void(const Store&)>& visit);

}  // namespace cordon::undo
