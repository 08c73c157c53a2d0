// One step: what was at each path that it changed, before and after. See docs/design/undo.md for the format.
#pragma once

#include <deque>

#include "orchestrator/workspace/undo/state.hpp"
#include "proto/base/fd.hpp"
#include "proto/wire/broker_policy.hpp"

namespace cordon::undo {

inline constexpr int format_version = 1;

enum class Side : uint8_t { before, after };

inline Side opposite(Side side) {
    return side == Side::before ? Side::after : Side::before;
}

struct Entry {
    // What an undo or redo that is under way does at this path.
    enum class Work : uint8_t { none, attributes, replace, rewrite };

    std::string path;  // canonical
    State before, after;
    uint32_t undone_in = 0;    // the number of the undo that took it back; 0 while it stands
    bool is_in_place = false;  // the step wrote to the file that was there
    bool is_settled = false;   // in a journal: `after` is what the command left
    bool is_held = false;      // it was removed inside, and that was held for review
    Work work = Work::none;

    State& side(Side which) { return which == Side::before ? before : after; }
    const State& side(Side which) const { return which == Side::before ? before : after; }
    bool is_one_file() const { return before.is_file() && after.is_file() && before.slot == after.slot; }
    // A folder that only has another time, since names in it have changed; or nothing has changed at all.
    bool is_incidental() const {
        if (before.is_lost || !have_same_attributes(before, after)) return false;
        return !before.is_file() || (is_one_file() && is_same(before, after));
    }
};

struct Counts {
    uint64_t added = 0, modified = 0, removed = 0;
    uint64_t destroyed = 0;  // files whose content was removed or overwritten
    uint64_t unsaved = 0;

    uint64_t total() const { return added + modified + removed; }
};

struct Summary {
    uint64_t id = 0;
    std::vector<std::string> command;
    std::string author;    // as author.hpp has it
    int64_t time = 0;      // in milliseconds since 1970
    int64_t lifetime = 0;  // from then, and again from each undo or redo
    int64_t expires = 0;
    std::string workspace;
    std::vector<std::string> trees;  // that the command could write, sorted
    std::string lock;                // the brokers'
    std::vector<LockRange> lock_ranges;

    uint32_t next_slot = 1;
    uint64_t bytes = 0;          // that it takes in the store
    bool is_incomplete = false;  // some changes are not even listed

    // These follow from the entries.
    Counts counts;
    uint64_t standing = 0;  // of the entries, less incidental ones
    uint64_t held = 0;      // that stand, and are held
    uint32_t last_undo = 0;
};

struct Step {
    Summary summary;
    std::deque<Entry> entries;

    // Sorts the entries, each folder before what is in it, and brings the summary up to date.
    void take_stock();
    // Null if it has none. They must be sorted.
    Entry* find(std::string_view path);
    const Entry* find(std::string_view path) const;
    // Whether a list of changes shows it. A folder that comes or goes is implied by what is in it.
    bool is_listed(size_t index) const;
    // For each slot, the entry that has it on `side` while another entry has it on the other; or null.
    std::vector<const Entry*> moves(Side side) const;
};

// added, modified or removed.
std::string_view change_of(const Entry& entry);

// A line.
std::string encode(const Summary& summary);
void append(std::string& bytes, const Entry& entry);

enum class Depth : uint8_t { summary, entries };
// Paths that lay in the workspace are given as they are now, should it have moved. In a journal the last
// entry may be cut short, and is then left out. `name` is for messages.
Result<Step> read_step(int file, const std::string& name, const std::string& workspace, Depth depth);
// Whole or not at all. Returns its length.
Result<uint64_t> write_step(int folder, const std::string& name, const Step& step);

}  // namespace cordon::undo
