// Keeps a store within its cap and its age, and off the last of the disk.
//
// What the user wrote leaves the store only by age. To make room, only versions that a command wrote are
// dropped, so no flood of changes can push the user's own out.
#pragma once

#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

// One open step's share. The ledger is asked for more in large pieces.
class Room {
public:
    // `folder` is the step's. It and the store must outlive this.
    Room(const Store& store, int folder, uint64_t cap) : store_(&store), folder_(folder), cap_(cap) {}

    // The failure is a reason to show.
    Status take(uint64_t bytes);
    void give_back(uint64_t bytes) { unused_ += bytes; }
    // Once the step has ended, and takes `bytes`.
    void close(uint64_t bytes);

private:
    Status claim(uint64_t needed, uint64_t wanted);

    const Store* store_;
    int folder_;
    uint64_t cap_;
    uint64_t claimed_ = 0;
    uint64_t unused_ = 0;
    bool has_made_room_ = false;  // in vain
};

// What the step takes in the store, with `folder` as it is now.
uint64_t bytes_of(const Step& step, const std::vector<bool>& filled_slots);
std::vector<bool> filled_slots(int folder, const Step& step);

// A little room is set aside, so that a command that has filled the disk can still be undone.
void keep_reserve(const Store& store);
void spend_reserve_if_needed(const Store& store);

// Needs the history's lock.
void drop_expired(const Store& store);

// Whether it is time for `sweep`. It says yes once an hour.
bool is_sweep_due(const std::string& state);
// Drops what has expired in every workspace, also in those that are gone.
void sweep(const std::string& state);

std::string in_words(uint64_t bytes);

}  // namespace cordon::undo
