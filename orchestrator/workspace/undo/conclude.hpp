// Turns the paths that a step has touched into what it has changed.
#pragma once

#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

// Fills in `after` from the tree.
void look_at_result(Finder& finder, Entry& entry, std::optional<State> just_seen = {});

enum class Tidying : uint8_t { removes_unneeded_slots, changes_nothing };

// Each entry has both states, and `before.slot` is its own. `saved` says which slots are filled, and is kept
// so. `folder` is the step's.
void conclude(Step& step, int folder, std::vector<bool>& saved, Tidying tidying);

// The same for a step whose recorder has not done it, from its journal.
Result<Step> conclude_from_journal(const Store& store, uint64_t id, Tidying tidying);
// Ends the step, if its recorder is gone. Needs the history's lock.
Status recover(const Store& store, uint64_t id);
// That goes by the tree as it is, so it must come before the next change. Only the newest steps are looked
// at.
void recover_before(const Store& store, uint64_t id);

}  // namespace cordon::undo
