#include "orchestrator/workspace/undo/open_step.hpp"

#include <fcntl.h>

#include "orchestrator/workspace/undo/conclude.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

// A file's times can lag behind the clock by so much.
constexpr int64_t clock_tick_ns = 10'000'000;

// While the command works on other paths. It could be changing the file under another name, or a mode that a
// look would have to lift for a moment.
bool can_be_seen_alone(const State& state) {
    return !state.exists() || ((state.mode & S_IRUSR) != 0 && (state.is_folder() || state.names == 1));
}

}  // namespace

Result<std::unique_ptr<OpenStep>> OpenStep::begin(const Store& store, Summary summary, uint64_t cap) {
    summary.time = milliseconds_since_1970();
    summary.expires = summary.time + summary.lifetime;
    std::unique_ptr<OpenStep> step;
    // Under the ledger's lock, so that nobody takes the folder for that of a dead recorder.
    const Status begun = store.update_ledger([&](Ledger& ledger) -> Status {
        while (::mkdirat(store.folder(), concat(summary.id = ledger.next_id++).c_str(), 0700) != 0) {
            if (errno != EEXIST) return os_error("cannot write to the undo store");
        }
        Fd folder = TRY(store.folder_of(summary.id));
        Locked journal = TRY(Locked::take(folder.get(), journal_name, {}));
        step = std::make_unique<OpenStep>(store, summary, cap, std::move(folder), std::move(journal));
        if (::mkfifoat(step->folder_.get(), bell_name, 0600) == 0)
            step->bell_.reset(::openat(step->folder_.get(), bell_name, O_RDWR | O_NONBLOCK | O_CLOEXEC));
        if (!step->bell_) return os_error("cannot write to the undo store");
        return step->flush();
    });
    Status done = begun ? step->room_.take(bytes_of({}, {})) : begun;
    if (done) return step;
    if (summary.id != 0) std::ignore = store.remove(summary.id);
    return done.failure();
}

OpenStep::OpenStep(const Store& store, Summary summary, uint64_t cap, Fd folder, Locked journal)
    : store_(&store),
      step_{std::move(summary)},
      folder_(std::move(folder)),
      journal_(std::move(journal)),
      room_(store, folder_.get(), cap),
      begun_ns_(step_.summary.time * 1'000'000),
      unwritten_(encode(step_.summary)) {}

bool OpenStep::differs_from_result(const Entry& entry, const std::string& path, State now) {
    Finder finder;
    if (entry.after.staged != 0 && !is_same(now, entry.after)) add_staged(finder.find(path).or_empty(), now);
    return !is_same(now, entry.after);
}

// Steps are taken back by their numbers, so a change must not go into an older step than the one before it.
bool OpenStep::is_overtaken() const {
    uint64_t next = 0;
    std::ignore = store_->update_ledger([&](const Ledger& ledger) {
        next = ledger.next_id;
        return Status();
    });
    return next > step_.summary.id + 1;
}

bool OpenStep::was_interrupted_at(const std::string& path, const State& now) const {
    if (!now.is_file()) return false;
    const auto place = places_.find(path);
    if (place == places_.end()) {
        // It may have been renamed, or changed under another of its names.
        const auto left = results_.find(now.id);
        if (left == results_.end()) return now.changed + clock_tick_ns > begun_ns_ && is_overtaken();
        const Entry& other = step_.entries[left->second];
        return other.is_settled && other.after.id == now.id && differs_from_result(other, path, now);
    }
    const Entry& entry = step_.entries[place->second];
    if (entry.is_settled) return differs_from_result(entry, path, now);
    // An older file that the step has not seen was put there by another.
    constexpr auto earliest_birth = static_cast<uint64_t>(nanoseconds_per_second) * 100'000'000;
    return now.id.birth > earliest_birth && std::cmp_less(now.id.birth, begun_ns_ - nanoseconds_per_second) &&
           !files_.contains(now.id);
}

void OpenStep::log(size_t index) {
    append(unwritten_, step_.entries[index]);
}

Status OpenStep::flush() {
    if (unwritten_.empty()) return {};
    const ssize_t count =
        ::pwrite(journal_.get(), unwritten_.data(), unwritten_.size(), static_cast<off_t>(journal_length_));
    if (count < 0) return os_error("cannot write to the undo store");
    // The rest follows when there is room again.
    journal_length_ += static_cast<uint64_t>(count);
    unwritten_.erase(0, static_cast<size_t>(count));
    return count > 0 ? flush() : error("cannot write to the undo store");
}

std::vector<size_t> OpenStep::names_of(const State& now) const {
    std::vector<size_t> found;
    if (!now.is_file()) return found;
    for (auto [at, end] = files_.equal_range(now.id); at != end; ++at) found.push_back(at->second);
    return found;
}

void OpenStep::share_slot(size_t from, size_t to) {
    if (::linkat(folder_.get(), concat(step_.entries[from].before.slot).c_str(), folder_.get(),
                 concat(step_.entries[to].before.slot).c_str(), 0) == 0) {
        tracking_[to].saved = tracking_[from].saved;
    }
}

// What the step has done to the file under another name, it has done under this one too.
void OpenStep::inherit_from_other_name(size_t index) {
    Entry& entry = step_.entries[index];
    const std::vector<size_t> others = names_of(entry.before);
    if (others.empty()) return;
    const Entry& first = step_.entries[others.front()];
    if (!first.is_in_place && !first.before.has_attributes && !is_same(first.before, entry.before)) {
        files_.erase(entry.before.id);
        return;
    }
    const uint32_t slot = entry.before.slot;
    entry.before = first.before;
    entry.before.slot = slot;
    entry.is_in_place = first.is_in_place;
    if (tracking_[others.front()].saved == Saved::by_copy) share_slot(others.front(), index);
}

Result<size_t> OpenStep::touch(Finder& finder, const std::string& path, const State& now) {
    const auto place = places_.find(path);
    const size_t index = place != places_.end() ? place->second : size();
    if (index == size()) {
        constexpr uint64_t for_record = 100;
        TRY(room_.take(for_record + path.size()));
        Entry& entry = step_.entries.emplace_back(Entry{.path = path, .before = now});
        entry.before.slot = step_.summary.next_slot++;
        tracking_.emplace_back();
        places_.emplace(entry.path, index);
        inherit_from_other_name(index);
        if (now.is_file()) files_.emplace(now.id, index);
        if (now.is_folder()) add_attributes(finder.find(path).or_empty(), entry.before);
        if (!entry.before.attributes.empty()) std::ignore = room_.take(entry.before.attributes.size());
        log(index);
    }
    unsettle(index);
    if (!now.is_file()) return index;
    // Whatever happens to it shows under its other names too.
    const auto [first, last] = results_.equal_range(now.id);
    for (auto other = first; other != last; ++other) unsettle(other->second);
    results_.erase(first, last);
    return index;
}

void OpenStep::unsettle(size_t index) {
    if (std::exchange(step_.entries[index].is_settled, false)) log(index);
    tracking_[index].is_only_open = tracking_[index].is_due = false;
    if (!std::exchange(tracking_[index].is_waiting, true)) waiting_.push_back(index);
}

void OpenStep::expect_change(const std::string& path) {
    if (const auto place = places_.find(path); place != places_.end()) unsettle(place->second);
}

Status OpenStep::keep_attributes(Finder& finder, const std::string& path, const State& now) {
    std::vector<size_t> names = names_of(now);
    std::erase_if(names, [&](size_t each) { return step_.entries[each].before.has_attributes; });
    if (names.empty()) return {};
    State seen;
    add_attributes(TRY(finder.find(path)), seen);
    TRY(room_.take(seen.attributes.size()));
    for (const size_t each : names) {
        step_.entries[each].before.has_attributes = seen.has_attributes;
        step_.entries[each].before.attributes = seen.attributes;
        log(each);
    }
    return {};
}

void OpenStep::unsave(size_t index) {
    const State& before = step_.entries[index].before;
    if (std::exchange(tracking_[index].saved, Saved::no) == Saved::no) return;
    std::ignore = remove(slot_in(folder_.get(), before), false);
    room_.give_back(before.room);
}

Result<OpenStep::Saved> OpenStep::put_in_slot(Finder& finder, const std::string& path, const State& now,
                                              const State& before, Keeping keeping) {
    const Spot spot = TRY(finder.find(path));
    const Spot slot = slot_in(folder_.get(), before);
    // A link would leave it within reach of its other names and descriptors.
    if (keeping == Keeping::file && now.names == 1 &&
        !(now.is_regular() && is_open_for(system::Use::any, spot).value_or(true)) &&
        ::linkat(spot.folder, spot.name.c_str(), slot.folder, slot.name.c_str(), 0) == 0) {
        return Saved::by_link;
    }
    TRY(copy_file(spot, slot, "draft"));
    return Saved::by_copy;
}

Status OpenStep::save(Finder& finder, const std::string& path, State now, Keeping keeping) {
    // With none, the step has made it.
    const std::vector<size_t> names = names_of(now);
    if (names.empty()) return {};
    const size_t first = names.front();
    if (step_.entries[first].before.is_lost) return error("an earlier change to it could not be saved");
    // The removal that it was linked for has failed.
    if (tracking_[first].saved == Saved::by_link) {
        for (const size_t each : names) unsave(each);
        now = TRY(finder.look(path));
    }
    for (const size_t each : names) {
        if (keeping == Keeping::content && !std::exchange(step_.entries[each].is_in_place, true)) log(each);
    }
    if (tracking_[first].saved != Saved::no) return {};
    TRY(flush());
    TRY(room_.take(now.room));
    const Result<Saved> saved = put_in_slot(finder, path, now, step_.entries[first].before, keeping);
    if (!saved) room_.give_back(now.room);
    tracking_[first].saved = TRY(saved);
    for (const size_t each : std::span(names).subspan(1)) share_slot(first, each);
    return {};
}

Status OpenStep::keep(Finder& finder, const std::string& path, const State& now, Keeping keeping) {
    const size_t index = TRY(touch(finder, path, now));
    if (keeping == Keeping::held && !std::exchange(step_.entries[index].is_held, true)) log(index);
    if (keeping == Keeping::name || !now.is_file()) return {};
    if (keeping == Keeping::attributes || keeping == Keeping::content)
        TRY(keep_attributes(finder, path, now));
    if (keeping != Keeping::attributes) return save(finder, path, now, keeping);
    // Should this name go too, the file's others can then be rewritten from the copy.
    constexpr uint64_t quickly_copied = uint64_t{1} << 20U;
    return now.names > 1 && now.is_regular() && now.size <= quickly_copied
               ? save(finder, path, now, Keeping::content)
               : Status();
}

Status OpenStep::keep_open(const std::string& path) {
    Finder finder;
    const State now = TRY(finder.look(path));
    if (!now.is_regular()) return {};
    Status kept = keep(finder, path, now, Keeping::content);
    if (!kept) note_unsaved(path, now, Keeping::content);
    if (const auto place = places_.find(path); place != places_.end()) {
        tracking_[place->second].is_only_open = true;
        step_.entries[place->second].after = now;
    }
    return kept;
}

void OpenStep::note_unsaved(const std::string& path, const State& now, Keeping keeping) {
    if (!places_.contains(path)) step_.summary.is_incomplete = true;
    if (keeping != Keeping::content && keeping != Keeping::obeyed) return;
    for (const size_t each : names_of(now)) {
        // So that the file is not recognised where it goes, and does not come back from there.
        if (keeping == Keeping::obeyed) step_.entries[each].before.id = {};
        if (tracking_[each].saved == Saved::no) step_.entries[each].before.is_lost = true;
        log(each);
    }
}

bool OpenStep::may_be_written(Finder& finder, const Entry& entry) const {
    if (!entry.after.is_regular()) return false;
    const std::optional<bool> is_open = is_open_for(system::Use::writing, finder.find(entry.path).or_empty());
    // In doubt, one of the user's that the command has opened to write stays so.
    return is_open ? *is_open : std::ranges::any_of(names_of(entry.after), [&](size_t each) {
        return step_.entries[each].is_in_place;
    });
}

// Whether it is done with.
bool OpenStep::settle(size_t index, Finder& finder, const std::optional<State>& seen) {
    Entry& entry = step_.entries[index];
    Tracking& tracking = tracking_[index];
    look_at_result(finder, entry, seen);
    const bool is_closed = !may_be_written(finder, entry);
    if (is_closed && entry.after.is_regular()) {
        // It may have been closed in between. A write sets the times first, and only then the size.
        State now = finder.look(entry.path).or_empty();
        if (now.changed != entry.after.changed || !is_same(now, entry.after))
            look_at_result(finder, entry, std::move(now));
    }
    if (tracking.is_only_open && entry.after.id != entry.before.id) {
        // The command cannot have replaced it.
        unsave(index);
        std::erase_if(files_, [&](const auto& each) { return each.second == index; });
        entry.before = {.slot = entry.before.slot};
        entry.after = {};
        places_.erase(entry.path);
    } else if (!is_closed) {
        return false;
    } else {
        if (tracking.saved == Saved::by_link && entry.after.id == entry.before.id) {
            unsave(index);
            look_at_result(finder, entry);
        }
        if (entry.after.is_file()) results_.emplace(entry.after.id, index);
    }
    entry.is_settled = true;
    log(index);
    tracking.is_waiting = false;
    return true;
}

void OpenStep::mark_due() {
    // Each folder then has to be found once.
    std::ranges::sort(waiting_, {}, [&](size_t index) { return parent_of(step_.entries[index].path); });
    due_.insert(due_.end(), waiting_.begin(), waiting_.end());
    waiting_.clear();
    for (const size_t index : due_) tracking_[index].is_due = true;
}

void OpenStep::settle_some() {
    constexpr size_t slice = 8;
    Finder finder;
    for (size_t count = 0; count < slice && !due_.empty(); ++count, due_.pop_back()) {
        const size_t index = due_.back();
        const std::optional<State> seen =
            tracking_[index].is_due ? finder.glance(step_.entries[index].path) : std::nullopt;
        if (!seen || !can_be_seen_alone(*seen) || !settle(index, finder, seen)) waiting_.push_back(index);
    }
    std::ignore = flush();
}

bool OpenStep::settle() {
    waiting_.insert(waiting_.end(), due_.begin(), due_.end());
    due_.clear();
    if (waiting_.empty()) return false;
    Finder finder;
    bool has_changed = false;
    std::erase_if(waiting_, [&](size_t index) {
        const State seen = step_.entries[index].after;
        const bool is_done = settle(index, finder);
        has_changed = has_changed || !is_same(seen, step_.entries[index].after);
        return is_done;
    });
    std::ignore = flush();
    // Should this process be killed, a file that changes later counts as the user's.
    ::futimens(journal_.get(), nullptr);
    return has_changed;
}

std::vector<std::string> OpenStep::open_files() const {
    std::vector<std::string> paths;
    paths.reserve(waiting_.size());
    for (const size_t index : waiting_) paths.push_back(step_.entries[index].path);
    return paths;
}

Result<Step> OpenStep::end() {
    Finder finder;
    std::vector<bool> saved(step_.summary.next_slot);
    for (size_t i = 0; i < size(); ++i) {
        Entry& entry = step_.entries[i];
        if (tracking_[i].is_only_open && !entry.is_settled) settle(i, finder);
        if (!entry.is_settled) look_at_result(finder, entry);
        saved[entry.before.slot] = tracking_[i].saved != Saved::no;
    }
    places_ = {};
    files_ = results_ = {};
    conclude(step_, folder_.get(), saved, Tidying::removes_unneeded_slots);
    const Summary& summary = step_.summary;
    if (summary.standing + summary.held == 0) {
        step_.entries.clear();
        std::ignore = store_->remove(summary.id);
        room_.close(0);
        return std::move(step_);
    }
    spend_reserve_if_needed(*store_);
    // Otherwise the journal stays, and serves as well.
    TRY(write_step(folder_.get(), step_name, step_));
    room_.close(summary.bytes);
    for (const char* name : {journal_name, bell_name}) ::unlinkat(folder_.get(), name, 0);
    return std::move(step_);
}

}  // namespace cordon::undo
