#include "orchestrator/workspace/undo/conclude.hpp"

#include <fcntl.h>

#include <map>
#include <set>
#include <unordered_map>

#include "orchestrator/workspace/undo/git.hpp"
#include "orchestrator/workspace/undo/room.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

class Conclusion {
public:
    Conclusion(Step& step, int folder, std::vector<bool>& saved, Tidying tidying)
        : step_(&step), folder_(folder), saved_(&saved), tidying_(tidying) {}

    void reach() {
        for (Entry& entry : step_->entries) {
            entry.after.slot = step_->summary.next_slot++;
            entry.after.is_commands = entry.after.is_regular();
            entry.is_settled = false;
            if (entry.before.is_file()) earlier_.emplace(entry.before.id, false);
        }
        saved_->resize(step_->summary.next_slot);
        find_where_files_went();
        for (Entry& entry : step_->entries) {
            if (entry.before.is_file()) follow(entry);
        }
        add_other_names();
        leave_git_objects();
        std::erase_if(step_->entries, [&](Entry& entry) { return is_unchanged(entry); });
        step_->take_stock();
        step_->summary.bytes = bytes_of(*step_, *saved_);
    }

private:
    static bool has_stayed(const Entry& entry) {
        return entry.before.is_file() && entry.after.is_file() && entry.before.id == entry.after.id;
    }

    void find_where_files_went() {
        for (Entry& entry : step_->entries) {
            const auto found = entry.after.is_file() ? earlier_.find(entry.after.id) : earlier_.end();
            if (found != earlier_.end() && !has_stayed(entry)) arrivals_.emplace(entry.after.id, &entry);
            if (found == earlier_.end()) continue;
            found->second = true;
            // Under whatever name, it is the file that was there before.
            entry.after.is_commands = false;
        }
    }

    void unsave(const State& state) {
        if (tidying_ == Tidying::removes_unneeded_slots && (*saved_)[state.slot])
            std::ignore = remove(slot_in(folder_, state), false);
        (*saved_)[state.slot] = false;
    }

    // It was saved for a call that then failed, or opened for writing and not written.
    bool is_saved_in_vain(const Entry& entry) {
        if (!earlier_.at(entry.before.id)) return false;
        const Spot slot = slot_in(folder_, entry.before);
        if (look(slot).or_empty().id == entry.before.id) return true;
        if (!has_stayed(entry) || entry.before.size != entry.after.size) return false;
        // On some kernels two changes within a few milliseconds get the same time.
        constexpr uint64_t quickly_compared = uint64_t{1} << 20U;
        if (!entry.before.is_regular() ||
            (entry.before.size > quickly_compared && entry.before.changed == entry.after.changed))
            return true;
        const Result<Spot> spot = finder_.find(entry.path);
        return spot && is_same(look(*spot).or_empty(), entry.after) && have_same_content(slot, *spot);
    }

    void follow(Entry& entry) {
        State& before = entry.before;
        if ((*saved_)[before.slot] && is_saved_in_vain(entry)) unsave(before);
        if (before.names > 1 && (entry.is_in_place || before.has_attributes))
            altered_.emplace(before.id, &entry);
        entry.is_in_place = entry.is_in_place && (*saved_)[before.slot] && has_stayed(entry);
        if (entry.is_in_place) entry.after.is_commands = true;
        if ((*saved_)[before.slot]) return;

        Entry* holder = has_stayed(entry) ? &entry : nullptr;
        if (const auto arrival = arrivals_.find(before.id); holder == nullptr && arrival != arrivals_.end()) {
            holder = arrival->second;
            arrivals_.erase(arrival);
        }
        (holder != nullptr ? holder : &entry)->after.is_commands = false;
        if (holder != nullptr) holder->after.slot = before.slot;
        if (holder != nullptr && before.has_attributes && !holder->after.has_attributes)
            add_attributes(finder_.find(holder->path).or_empty(), holder->after);
        if (holder == nullptr) before.is_lost = true;
        if (holder == &entry && before.changed == entry.after.changed && is_same(before, entry.after))
            before.is_lost = false;
    }

    void add_other_name(const std::string& path, const Entry& known) {
        Entry other{.path = path, .before = known.before};
        look_at_result(finder_, other);
        other.before.slot = other.after.slot = step_->summary.next_slot++;
        const bool is_saved = (*saved_)[known.before.slot];
        if (is_saved) other.after.slot = step_->summary.next_slot++;
        saved_->resize(step_->summary.next_slot);
        if (is_saved) {
            other.is_in_place = (*saved_)[other.before.slot] =
                ::linkat(folder_, concat(known.before.slot).c_str(), folder_,
                         concat(other.before.slot).c_str(), 0) == 0;
            if (other.is_in_place && is_saved_in_vain(other)) {
                unsave(other.before);
                other.is_in_place = false;
                other.after.slot = other.before.slot;
            }
        }
        step_->entries.push_back(std::move(other));
    }

    // What was done to a file under one name shows under its others, which only a search can find.
    void add_other_names() {
        if (altered_.empty() || tidying_ == Tidying::changes_nothing) return;
        std::set<std::string, std::less<>> touched;
        std::map<FileId, int64_t> unseen;
        for (const auto& [id, entry] : altered_) unseen[id] = entry->before.names;
        for (const Entry& entry : step_->entries) {
            if (altered_.contains(entry.after.id)) touched.insert(entry.path);
            if (altered_.contains(entry.before.id)) --unseen[entry.before.id];
        }
        // It was only opened, or given the mode that it had.
        std::erase_if(unseen, [&](const auto& each) {
            const Entry& entry = *altered_.at(each.first);
            return each.second <= 0 || (entry.is_one_file() && entry.is_incidental());
        });
        const auto visit = [&](const std::string& path, const State& state) {
            const auto found = unseen.find(state.id);
            if (found == unseen.end() || !touched.insert(path).second) return true;
            earlier_[state.id] = true;
            add_other_name(path, *altered_.at(state.id));
            if (--found->second == 0) unseen.erase(found);
            return !unseen.empty();
        };
        for (const std::string& tree : step_->summary.trees) {
            if (!unseen.empty()) std::ignore = walk(tree, visit);
        }
    }

    // Those that the step added to a repository that was there before.
    void leave_git_objects() {
        std::set<std::string_view> made;
        for (const Entry& entry : step_->entries) {
            if (entry.after.is_folder() && !entry.before.is_folder()) made.insert(entry.path);
        }
        std::set<std::string, std::less<>> staying;
        for (Entry& entry : step_->entries) {
            const std::string_view git = entry.after.is_regular() ? git_folder_of_object(entry.path) : "";
            // git gives an object a new time where it would have written it again.
            const bool is_new = !entry.before.exists() && entry.after.is_commands;
            const bool is_freshened = entry.is_one_file() && !entry.before.is_lost &&
                                      have_same_attributes(entry.before, entry.after);
            if (git.empty() || (!is_new && !is_freshened) || made.contains(git) ||
                !finder_.look(join_path(git, "HEAD")).or_empty().is_regular()) {
                continue;
            }
            for (std::string_view at = parent_of(entry.path); at != git; at = parent_of(at))
                staying.emplace(at);
            entry.before = entry.after = {};
        }
        for (Entry& entry : step_->entries) {
            if (!entry.before.exists() && staying.contains(entry.path)) entry.after = {};
        }
    }

    bool is_unchanged(Entry& entry) {
        State& before = entry.before;
        const State& after = entry.after;
        if (before.mode != after.mode || (entry.is_held && before.exists())) return false;
        if (!before.exists()) return true;
        if (before.is_folder() || entry.is_one_file()) {
            const bool has_times = before.is_folder() || before.is_regular() || S_ISLNK(before.mode);
            return !before.is_lost && have_same_attributes(before, after) &&
                   (!has_times ||
                    (before.modified == after.modified && (before.is_folder() || before.size == after.size)));
        }
        if (!(*saved_)[before.slot] || !could_be_git_index(entry.path, before)) return false;
        add_staged(slot_in(folder_, before), before);
        if (before.staged == 0 || before.staged != after.staged ||
            (!after.is_commands && earlier_.contains(after.id)))
            return false;
        unsave(before);
        return true;
    }

    Step* step_;
    int folder_;
    std::vector<bool>* saved_;
    Tidying tidying_;
    Finder finder_;
    std::unordered_map<FileId, bool, HashOfFileId>
        earlier_;  // each file of `before`, and whether it is still there
    std::unordered_multimap<FileId, Entry*, HashOfFileId> arrivals_;
    std::map<FileId, const Entry*> altered_;  // files with several names
};

}  // namespace

void look_at_result(Finder& finder, Entry& entry, std::optional<State> just_seen) {
    const Result<Spot> spot = finder.find(entry.path);
    State& after = entry.after;
    if (!spot || !just_seen) just_seen = spot ? look(*spot).or_empty() : State();
    after = std::move(*just_seen);
    if (after.exists() && entry.before.has_attributes) add_attributes(*spot, after);
    if (could_be_git_index(entry.path, after)) add_staged(*spot, after);
}

void conclude(Step& step, int folder, std::vector<bool>& saved, Tidying tidying) {
    Conclusion(step, folder, saved, tidying).reach();
}

Result<Step> conclude_from_journal(const Store& store, uint64_t id, Tidying tidying) {
    // A command writes just after it has opened.
    constexpr int64_t slack_ns = 10'000'000;
    const Fd folder = TRY(store.folder_of(id));
    const int64_t last_heard = TRY(look({folder.get(), journal_name})).modified;
    Step journal = TRY(store.read(id, journal_name, Depth::entries));
    Step step{std::move(journal.summary)};
    std::unordered_map<uint32_t, size_t> places;
    for (; !journal.entries.empty(); journal.entries.pop_front()) {
        const auto [place, is_new] = places.emplace(journal.entries.front().before.slot, step.entries.size());
        (is_new ? step.entries.emplace_back() : step.entries[place->second]) =
            std::move(journal.entries.front());
    }
    std::vector<std::string> users;
    Finder finder;
    for (Entry& entry : step.entries) {
        if (entry.is_settled) continue;
        look_at_result(finder, entry);
        if (entry.after.is_file() && entry.after.changed > last_heard + slack_ns) users.push_back(entry.path);
    }
    std::vector<bool> saved = filled_slots(folder.get(), step);
    conclude(step, folder.get(), saved, tidying);
    // What the command left there is not known, so no file will seem to be it.
    for (const std::string& path : users) {
        Entry* entry = tidying == Tidying::removes_unneeded_slots ? step.find(path) : nullptr;
        if (entry == nullptr) continue;
        entry->after.modified = entry->after.changed = 0;
        entry->after.staged = 0;
        entry->after.is_commands = false;
    }
    return step;
}

Status recover(const Store& store, uint64_t id) {
    const Result<Fd> folder = store.folder_of(id);
    const Result<Locked> journal = folder ? Locked::take(folder->get(), journal_name, {}) : folder.failure();
    if (!journal) return {};
    if (!store.has(id, step_name)) {
        Result<Step> step = conclude_from_journal(store, id, Tidying::removes_unneeded_slots);
        if (step ? step->summary.standing + step->summary.held == 0 : step.failure().number == ENODATA) {
            TRY(store.remove(id));
        } else {
            TRY(write_step(folder->get(), step_name, TRY(std::move(step))));
        }
    }
    for (const char* name : {journal_name, bell_name, claim_name, "draft"})
        ::unlinkat(folder->get(), name, 0);
    std::ignore = store.recount();
    return {};
}

void recover_before(const Store& store, uint64_t id) {
    constexpr uint64_t most_steps = 16;
    for (uint64_t earlier = id - std::min(id - 1, most_steps); earlier < id; ++earlier) {
        if (!store.has(earlier, journal_name)) continue;
        if (const Result<Locked> locked = store.lock_history({})) std::ignore = recover(store, earlier);
    }
}

}  // namespace cordon::undo
