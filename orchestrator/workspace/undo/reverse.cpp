#include "orchestrator/workspace/undo/reverse.hpp"

#include <fcntl.h>

#include "orchestrator/support/failure.hpp"
#include "orchestrator/workspace/review.hpp"
#include "orchestrator/workspace/undo/obeyed.hpp"
#include "orchestrator/workspace/undo/plan.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "proto/rules/links.hpp"

namespace cordon::undo {
namespace {

// In the order in which they are to be worked on.
std::vector<Summary> candidates(const History& history, const Reversal& reversal, uint32_t last_undo) {
    const uint64_t oldest = reversal.step.empty() ? 0 : history.id_of(reversal.step);
    std::vector<Summary> steps;
    for (const History::Item& item : history.items()) {
        const bool is_meant = reversal.side == Side::before
                                  ? item.stands && item.summary.id >= oldest
                                  : last_undo != 0 && item.summary.last_undo == last_undo;
        if (is_meant) steps.push_back(item.summary);
    }
    if (reversal.side == Side::before) std::ranges::reverse(steps);
    return steps;
}

std::string meaning_of(const std::string& path, const Reversal& reversal, const History& history,
                       std::span<const Summary> steps) {
    for (const std::string& start : {reversal.folder, history.workspace().path}) {
        const std::string written = normal_path(join_path(start, path));
        // As written first, since the command may have put a link on the way.
        for (std::string meant : {written, join_path(locate(parent_of(written)).path, base_name(written))}) {
            const auto is_meant = [&](const Entry& entry) {
                return entry.undone_in == 0 && (!entry.is_incidental() || entry.is_held) &&
                       is_within(entry.path, meant);
            };
            const auto has_it = [&](const Summary& step) {
                return std::ranges::any_of(history.load(step.id).entries, is_meant);
            };
            if (!path.empty() && std::ranges::any_of(steps, has_it)) return meant;
        }
    }
    throw BadPolicy("no step that still stands has changed ", quote(path), "; see `cordon history`");
}

std::set<std::string> placeholders_in(const Workspace& workspace) {
    const HeldStore store(workspace, HeldStore::IfAbsent::leave);
    std::set<std::string> paths;
    for (const HeldEntry& entry : store.entries) paths.insert(entry.name.path);
    return paths;
}

// What the steps do to each path, taken together.
class Tally {
public:
    explicit Tally(Side side) : side_(side) {}

    void add(const Step& step) {
        for (size_t i = 0; i < step.entries.size(); ++i) {
            const Entry& entry = step.entries[i];
            if (entry.work == Entry::Work::none || !step.is_listed(i)) continue;
            paths_.try_emplace(entry.path, entry.side(opposite(side_)).exists(), false).first->second.second =
                entry.side(side_).exists();
        }
    }

    std::vector<FileChange> changes(const Workspace& workspace) const {
        std::vector<FileChange> all;
        for (const auto& [path, exists] : paths_) {
            if (!exists.first && !exists.second) continue;
            all.push_back({workspace.relative(path), !exists.second ? "removed"
                                                     : exists.first ? "modified"
                                                                    : "added"});
        }
        return all;
    }

private:
    Side side_;
    std::map<std::string, std::pair<bool, bool>, TreeOrder> paths_;  // whether it exists now, and afterwards
};

uint64_t bytes_afterwards(const Step& step, std::vector<bool> filled, Side side) {
    filled.resize(step.summary.next_slot);
    for (const bool is_arriving : {false, true}) {
        for (const Entry& entry : step.entries) {
            const State& state = entry.side(is_arriving ? side : opposite(side));
            if (state.is_file() && entry.work >= Entry::Work::replace) filled[state.slot] = !is_arriving;
        }
    }
    return bytes_of(step, filled);
}

// The user's files are back, so their removal need not wait for review any more.
void drop_held_removals(const History& history, const Pending& pending) {
    std::set<std::string> restored;
    for (const uint64_t id : pending.steps) {
        if (pending.side != Side::before || HeldStore::peek(history.workspace()).empty()) return;
        for (const Entry& entry : history.load(id).entries) {
            if (entry.is_held && entry.undone_in == pending.number) restored.insert(entry.path);
        }
    }
    std::vector<std::string> paths =
        restored.empty() ? std::vector<std::string>() : held_removals(history.workspace());
    std::erase_if(paths, [&](const std::string& path) { return !restored.contains(path); });
    if (!paths.empty()) discard({history.workspace(), history.workspace().path, std::move(paths)});
}

Reversed finish_pending(const History& history, const Reversal& reversal, const Progress& progress) {
    const Pending pending = or_throw(read_pending(*history.store()));
    const std::string_view what = pending.side == Side::before ? "an undo" : "a redo";
    if (reversal.is_dry_run) throw Failure(what, " was cut short; `cordon undo` would finish it");
    Reversed reversed{
        .notices = {concat("finished ", what, " that was cut short")}, .side = pending.side, .is_done = true};
    for (const uint64_t id : pending.steps)
        reversed.steps.push_back(or_throw(history.store()->read(id, step_name, Depth::summary)).summary);
    {
        const std::vector<Fd> locks = or_throw(lock_out_brokers(reversed.steps));
        or_throw(carry_out(*history.store(), pending, progress));
    }
    drop_held_removals(history, pending);
    return reversed;
}

// The files with a command's content that will be in the tree afterwards, though their step is not older than
// those that change. Together with what comes back they make a tree that the broker has never judged.
std::vector<std::string> suspects(const History& history, const Pending& pending, const Reversed& reversed) {
    std::vector<std::string> paths = reversed.unsaved;
    for (std::string& path : paths) path = normal_path(join_path(history.workspace().path, path));
    const uint64_t first =
        pending.side == Side::before ? std::ranges::min(pending.steps) : std::ranges::max(pending.steps) + 1;
    for (const History::Item& item : history.items()) {
        const uint64_t id = item.summary.id;
        if (id < first || !item.stands) continue;
        const char* name = contains(pending.steps, id) ? plan_name : step_name;
        if (or_throw(history.store()->read(id, name, Depth::summary)).summary.standing == 0) continue;
        for (Entry& entry : or_throw(history.store()->read(id, name, Depth::entries)).entries) {
            if (entry.undone_in == 0 && entry.after.is_file()) paths.push_back(std::move(entry.path));
        }
    }
    if (paths.empty()) return paths;
    const Obeyed obeyed = Obeyed::in(reversed.steps.back().trees);
    std::erase_if(paths, [&](const std::string& path) { return obeyed.has(path); });
    return paths;
}

// Writes each step's plan to its folder, unless there is no need.
void plan(const History& history, const Reversal& reversal, std::span<const Summary> steps, Wish wish,
          Pending& pending, Reversed& reversed) {
    Planner planner(std::move(wish));
    Tally tally(reversal.side);
    for (const Summary& summary : steps) {
        Step step = history.load(summary.id);
        const Fd folder = or_throw(history.store()->folder_of(summary.id));
        const std::vector<bool> filled = filled_slots(folder.get(), step);
        if (!or_throw(planner.add(step, filled))) continue;
        tally.add(step);
        // What leaves the tree now may be the user's.
        step.summary.expires = milliseconds_since_1970() + step.summary.lifetime;
        step.summary.bytes = bytes_afterwards(step, filled, reversal.side);
        if (!reversal.is_dry_run && (planner.conflicts.empty() || reversal.is_forced)) {
            const Result<uint64_t> written = write_step(folder.get(), plan_name, step);
            if (!written) throw Failure("nothing was changed: ", written.failure().message);
        }
        pending.steps.push_back(summary.id);
        pending.entries += step.entries.size();
        reversed.steps.push_back(summary);
        if (summary.is_incomplete)
            reversed.notices.push_back(
                concat("some changes of step ", summary.id, " were not recorded, and stay"));
        if (reversal.side == Side::before && reversal.step.empty()) break;
    }
    const Workspace& workspace = history.workspace();
    reversed.changes = tally.changes(workspace);
    for (const std::string& path : planner.conflicts) reversed.conflicts.push_back(workspace.relative(path));
    for (const std::string& path : planner.unsaved) reversed.unsaved.push_back(workspace.relative(path));
}

}  // namespace

Reversed reverse(const Workspace& workspace, const Reversal& reversal, const Progress& progress) {
    const History history(workspace,
                          reversal.is_dry_run ? History::Purpose::looking : History::Purpose::changing);
    if (history.store() != nullptr && history.store()->is_undo_pending())
        return finish_pending(history, reversal, progress);
    uint32_t last_undo = 0;
    for (const History::Item& item : history.items()) last_undo = std::max(last_undo, item.summary.last_undo);
    const std::vector<Summary> steps = candidates(history, reversal, last_undo);
    Pending pending{reversal.side, last_undo + (reversal.side == Side::before ? 1 : 0)};
    Wish wish{pending.side, pending.number, {}, reversal.is_forced, placeholders_in(workspace)};
    for (const std::string& path : reversal.paths)
        wish.paths.push_back(meaning_of(path, reversal, history, steps));

    Reversed reversed{.notices = history.damaged(), .side = reversal.side};
    {
        const std::vector<Fd> locks =
            reversal.is_dry_run ? std::vector<Fd>() : or_throw(lock_out_brokers(steps));
        plan(history, reversal, steps, std::move(wish), pending, reversed);
        if (reversal.is_dry_run || pending.steps.empty()) return reversed;
        if (!reversed.conflicts.empty() && !reversal.is_forced) {
            for (const uint64_t id : pending.steps)
                ::unlinkat(history.store()->folder(), concat(id, "/", plan_name).c_str(), 0);
            return reversed;
        }
        Status written = write_suspects(*history.store(), suspects(history, pending, reversed));
        if (written) written = write_pending(*history.store(), pending);
        if (!written) throw Failure("nothing was changed: ", written.failure().message);
        or_throw(carry_out(*history.store(), pending, progress));
    }
    reversed.is_done = true;
    drop_held_removals(history, pending);
    return reversed;
}

}  // namespace cordon::undo
