#include "orchestrator/workspace/undo/sequel.hpp"

#include "orchestrator/workspace/undo/conclude.hpp"
#include "orchestrator/workspace/undo/history.hpp"

namespace cordon::undo {
namespace {

// Null unless the step's own version of that file is still `file`.
Entry* entry_to_continue(Step& step, const std::string& path, const State& file) {
    Entry* entry = step.summary.last_undo == 0 ? step.find(path) : nullptr;
    const bool suits = entry != nullptr && entry->after.is_commands && !entry->before.is_lost &&
                       entry->after.id == file.id && entry->after.changed == file.changed &&
                       is_same(entry->after, file);
    return suits ? entry : nullptr;
}

}  // namespace

std::optional<Sequel> Sequel::to(const Workspace& workspace, uint64_t step, const std::string& path,
                                 const State& now) {
    Result<Store> store = Store::open(workspace, Store::IfAbsent::fail);
    if (!store || !now.is_regular() || now.names != 1 || store->is_undo_pending()) return std::nullopt;
    Result<Step> earlier = store->read(step, step_name, Depth::entries);
    if (!earlier || entry_to_continue(*earlier, path, now) == nullptr || has_checkpoint_after(*store, step))
        return std::nullopt;
    Sequel sequel;
    sequel.store_ = std::move(*store);
    sequel.step_ = step;
    sequel.path_ = path;
    sequel.left_ = now;
    return sequel;
}

// The lock is not held from the start, since a command can stop the writer for as long as it likes.
Result<Outcome> Sequel::end() const {
    const Locked lock = TRY(store_.lock_history(std::chrono::seconds(10)));
    Step step = TRY(store_.read(step_, step_name, Depth::entries));
    Entry* entry = store_.is_undo_pending() ? nullptr : entry_to_continue(step, path_, left_);
    if (entry == nullptr) return error("step ", step_, " was taken back meanwhile");
    const uint32_t slot = entry->after.slot;
    Finder finder;
    look_at_result(finder, *entry);
    // Whoever has replaced it has a step of their own, or is the user.
    if (entry->after.id == left_.id) {
        entry->after.slot = slot;
        entry->after.is_commands = true;
        TRY(write_step(TRY(store_.folder_of(step_)).get(), step_name, step));
    }
    const Counts& counts = step.summary.counts;
    return Outcome{
        step_, step_, counts.added, counts.modified, counts.removed, counts.destroyed, step.summary.bytes};
}

}  // namespace cordon::undo
