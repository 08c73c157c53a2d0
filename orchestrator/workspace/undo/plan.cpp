#include "orchestrator/workspace/undo/plan.hpp"

#include "orchestrator/workspace/undo/git.hpp"
#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

using Work = Entry::Work;

// One step's. The state that an entry has in the tree now is `leaving`, and the other is `arriving`.
class Planner::Part {
public:
    Part(Planner& planner, Step& step, std::vector<bool> filled)
        : planner_(&planner),
          wish_(&planner.wish_),
          step_(&step),
          filled_(std::move(filled)),
          sources_(step.moves(opposite(wish_->side))),
          targets_(step.moves(wish_->side)) {}

    Result<bool> work_out() {
        choose();
        const auto matters = [](const Entry* entry) { return !entry->is_incidental() || entry->is_held; };
        if (std::ranges::none_of(chosen_, matters)) return false;
        for (Entry* entry : chosen_) TRY(compare(*entry));
        for (Entry* entry : chosen_) check_content(*entry);
        for (Entry* entry : chosen_) keep_folder_of(*entry);
        for (Entry* entry : chosen_) {
            if (entry->work == Work::replace && leaving(*entry).is_folder()) TRY(clear_out(entry->path));
        }
        for (Entry* entry : chosen_) {
            if (entry->work == Work::replace && arriving(*entry).exists()) TRY(make_way_to(entry->path));
        }
        for (Entry* entry : chosen_) {
            if (entry->work == Work::replace) keep_time_of(std::string(parent_of(entry->path)));
        }
        // Renamed files may wait at the top.
        for (const std::string& tree : step_->summary.trees) keep_time_of(tree);
        for (auto& [path, entry] : extras_) chosen_.push_back(&step_->entries.emplace_back(std::move(entry)));
        for (Entry* entry : chosen_) {
            entry->undone_in = wish_->side == Side::before ? wish_->number : 0;
            const bool is_only_time =
                entry->work == Work::attributes && !entry->before.has_attributes && entry->is_incidental();
            if (entry->work != Work::none && !is_only_time)
                planner_->future_[entry->path] = {arriving(*entry)};
        }
        step_->take_stock();
        return true;
    }

private:
    State& leaving(Entry& entry) const { return entry.side(opposite(wish_->side)); }
    State& arriving(Entry& entry) const { return entry.side(wish_->side); }
    bool can_be_chosen(const Entry& entry) const {
        return entry.undone_in == (wish_->side == Side::before ? 0 : wish_->number);
    }
    // The entry at the other end of a rename, for a state of either side.
    const Entry* partner(const std::vector<const Entry*>& moves, const State& state) const {
        const Entry* other = state.is_file() && state.slot < moves.size() ? moves[state.slot] : nullptr;
        return other != nullptr && can_be_chosen(*other) ? other : nullptr;
    }

    void choose() {
        std::set<const Entry*> wanted;
        std::vector<Entry*> waiting;
        const auto want = [&](const Entry* entry) {
            if (entry != nullptr && can_be_chosen(*entry) && wanted.insert(entry).second)
                waiting.push_back(step_->find(entry->path));
        };
        const auto want_all_in = [&](const std::string& folder) {
            for (auto at = std::ranges::lower_bound(step_->entries, folder, TreeOrder(), &Entry::path);
                 at != step_->entries.end() && is_within(at->path, folder); ++at) {
                want(&*at);
            }
        };
        for (const std::string& path : wish_->paths) want_all_in(path);
        // Neither half of a rename can go alone, nor can a file without its folder.
        while (!waiting.empty()) {
            Entry& entry = *waiting.back();
            waiting.pop_back();
            want(partner(sources_, arriving(entry)));
            want(partner(targets_, leaving(entry)));
            if (leaving(entry).is_folder() && !arriving(entry).is_folder()) want_all_in(entry.path);
            Entry* folder = step_->find(parent_of(entry.path));
            if (folder != nullptr && arriving(entry).exists() && !leaving(*folder).is_folder()) want(folder);
        }
        for (Entry& entry : step_->entries) {
            entry.work = Work::none;
            if (wish_->paths.empty() ? can_be_chosen(entry) : wanted.contains(&entry))
                chosen_.push_back(&entry);
        }
    }

    // A removal that was held is the user's to approve, unless its whole folder goes.
    bool stays_held(Entry& entry) {
        if (!entry.is_held || wish_->side != Side::after) return false;
        const Entry* folder = step_->find(parent_of(entry.path));
        return folder == nullptr || folder->work != Work::replace;
    }

    bool is_as_wanted(Entry& entry, const State& now) const {
        const State& wanted = arriving(entry);
        if (partner(targets_, leaving(entry)) != nullptr || partner(sources_, wanted) != nullptr)
            return false;
        if (now.is_folder() && wanted.is_folder() && !leaving(entry).is_folder()) return true;
        const bool is_object =
            now.is_regular() && wanted.is_regular() && !git_folder_of_object(entry.path).empty();
        return is_object || (is_same(now, wanted) && !now.is_folder());
    }

    void take_over(State& known, State now) {
        now.slot = known.is_file() && now.is_file() ? known.slot : step_->summary.next_slot++;
        now.is_lost = known.is_lost;
        known = std::move(now);
    }

    Work work_for(Entry& entry) const {
        const State& now = leaving(entry);
        if (entry.is_one_file() || (now.is_folder() && arriving(entry).is_folder())) return Work::attributes;
        // A new file would not be the one that its other names, its owner or a sandbox's mount have.
        const bool must_stay =
            now.names > 1 || now.user != ::geteuid() || contains(step_->summary.trees, entry.path);
        return entry.is_in_place && must_stay && now.is_regular() ? Work::rewrite : Work::replace;
    }

    // If the user has given it another time, that stays.
    void compare_incidental(Entry& entry, State now) {
        entry.before.has_attributes = entry.after.has_attributes = false;
        if (!now.is_folder() || now.modified != leaving(entry).modified ||
            !have_same_attributes(now, entry.before))
            return;
        entry.work = Work::attributes;
        now.modified = arriving(entry).modified;
        planner_->future_[entry.path] = {std::move(now)};
    }

    // With what costs more to look at, where that will be needed.
    void complete(Entry& entry, State& now, bool keeps_file) {
        const State& known = leaving(entry);
        const bool lacks_staged = known.staged != 0 && now.staged == 0 && !is_same(now, known) &&
                                  could_be_git_index(entry.path, now);
        const bool lacks_attributes =
            now.exists() && !now.has_attributes && (keeps_file || now.is_folder() || known.has_attributes);
        if (!lacks_staged && !lacks_attributes) return;
        const Spot spot = planner_->finder_.find(entry.path).or_empty();
        // Another step may be about to put it there.
        if (undo::look(spot).or_empty().id != now.id) return;
        if (lacks_staged) add_staged(spot, now);
        if (lacks_attributes) add_attributes(spot, now);
    }

    Status compare(Entry& entry) {
        if (stays_held(entry)) {
            entry.after = entry.before;
            return {};
        }
        auto [now, is_excused] = TRY(planner_->look(entry.path));
        if (entry.is_incidental()) {
            compare_incidental(entry, std::move(now));
            return {};
        }
        State& known = leaving(entry);
        const bool keeps_file = entry.is_one_file() || partner(targets_, known) != nullptr;
        complete(entry, now, keeps_file);
        const bool goes_whole = now.is_folder() && known.is_folder() && !arriving(entry).is_folder();
        const bool is_untouched = goes_whole || is_same(now, known);
        if (!is_untouched && is_as_wanted(entry, now)) {
            arriving(entry).is_lost = false;
            known = arriving(entry);
            return {};
        }
        if (!is_untouched && !is_excused) planner_->conflicts.insert(entry.path);
        if (is_untouched) carry_over(known, now);
        // The user's version takes the file's place, and keeps its own time.
        if (!is_untouched && keeps_file && now.is_file()) edited_.emplace(known.slot, now);
        now.is_commands = is_untouched && known.is_commands;
        entry.is_in_place = entry.is_in_place && (is_untouched || now.id == known.id);
        take_over(known, std::move(now));
        entry.work = work_for(entry);
        if (entry.work == Work::replace && known.is_file()) vacated_.insert(known.slot);
        return {};
    }

    static void carry_over(const State& known, State& now) {
        if (now.staged == 0) now.staged = known.staged;
        if (now.has_attributes) return;
        now.has_attributes = known.has_attributes;
        now.attributes = known.attributes;
    }

    void check_content(Entry& entry) {
        State& wanted = arriving(entry);
        if (entry.work == Work::none || !wanted.is_file()) return;
        if (const auto edited = edited_.find(wanted.slot); edited != edited_.end())
            wanted = with_slot(edited->second, wanted);
        const bool is_at_hand =
            entry.is_one_file() || vacated_.contains(wanted.slot) || filled_.at(wanted.slot);
        if (is_at_hand && !wanted.is_lost) return;
        planner_->unsaved.insert(entry.path);
        const State& now = leaving(entry);
        if (is_at_hand && !entry.is_one_file()) {
            // It has moved, and goes back with the content that it has now.
            const Entry* source = partner(sources_, wanted);
            if (source != nullptr) wanted = with_slot(source->side(opposite(wish_->side)), wanted);
        } else if (now.is_folder() || partner(targets_, now) != nullptr) {
            wanted = {.slot = wanted.slot, .is_lost = true};
        } else {
            wanted = now;
            wanted.is_lost = true;
            entry.work = Work::none;
            planner_->future_[entry.path] = {now, true};
        }
    }

    // Somebody else had put a file in a folder that the step made, and the step then changed that file.
    void keep_folder_of(Entry& entry) {
        if (entry.work != Work::replace || !arriving(entry).exists()) return;
        std::vector<Entry*> going;
        for (Entry* folder = working_entry(parent_of(entry.path));
             folder != nullptr && !arriving(*folder).is_folder();
             folder = working_entry(parent_of(folder->path))) {
            going.push_back(folder);
        }
        const auto can_stay = [&](Entry* folder) {
            return leaving(*folder).is_folder() && !arriving(*folder).exists();
        };
        if (!std::ranges::all_of(going, can_stay)) {
            planner_->unsaved.insert(entry.path);
            arriving(entry) = {.slot = step_->summary.next_slot++, .is_lost = true};
            return;
        }
        for (Entry* folder : going) {
            arriving(*folder) = leaving(*folder);
            folder->work = Work::none;
        }
    }

    static State with_slot(State state, const State& other) {
        state.slot = other.slot;
        state.is_lost = other.is_lost;
        return state;
    }

    Entry* working_entry(std::string_view path) {
        if (const auto extra = extras_.find(path); extra != extras_.end()) return &extra->second;
        Entry* entry = step_->find(path);
        return entry != nullptr && entry->work != Work::none ? entry : nullptr;
    }

    // For a path that the step did not change, or that has no work so far.
    void add_extra(const std::string& path, State now, State wanted) {
        Entry* known = step_->find(path);
        Entry& entry = known != nullptr ? *known : extras_[path];
        entry = {.path = path,
                 .undone_in = wish_->side == Side::before ? wish_->number : 0,
                 .work = Work::replace};
        if (now.is_folder()) add_attributes(planner_->finder_.find(path).or_empty(), now);
        now.slot = step_->summary.next_slot++;
        wanted.slot = step_->summary.next_slot++;
        planner_->future_[path] = {wanted};
        leaving(entry) = std::move(now);
        arriving(entry) = std::move(wanted);
    }

    // A folder in which the step changed no name would get a new time from a file that is replaced.
    void keep_time_of(const std::string& folder) {
        const auto holds_it = [&](const std::string& tree) { return is_within(folder, tree); };
        if (step_->find(folder) != nullptr || extras_.contains(folder) ||
            std::ranges::none_of(step_->summary.trees, holds_it))
            return;
        State now = planner_->look(folder).or_empty().state;
        now.slot = 0;
        if (now.is_folder())
            extras_[folder] = {.path = folder, .before = now, .after = now, .work = Work::attributes};
    }

    // What others have put in a folder that is to go.
    Status clear_out(const std::string& folder) {
        for (std::vector waiting{folder}; !waiting.empty();) {
            const std::string at = std::move(waiting.back());
            waiting.pop_back();
            for (const std::string& path : TRY(planner_->children_of(at))) {
                const Entry* entry = working_entry(path);
                if (entry != nullptr && entry->work == Work::replace) continue;
                const auto [now, is_excused] = TRY(planner_->look(path));
                if (!now.exists()) continue;
                // Later steps leave their objects behind.
                const bool is_gits =
                    now.is_folder() ? could_hold_git_objects(path) : !git_folder_of_object(path).empty();
                const bool is_placeholder =
                    wish_->placeholders.contains(path) && (now.is_folder() || now.size == 0);
                if (!is_gits && !is_placeholder && !is_excused) planner_->conflicts.insert(path);
                if (now.is_folder()) waiting.push_back(path);
                add_extra(path, now, {});
            }
        }
        return {};
    }

    // The user may have removed its folder, or put a link in that one's place.
    Status make_way_to(const std::string& path) {
        const std::string folder(parent_of(path));
        if (folder == last_folder_ || contains(step_->summary.trees, path)) return {};
        last_folder_ = folder;
        if (Entry* entry = working_entry(folder); entry != nullptr && arriving(*entry).is_folder()) return {};
        const State now = TRY(planner_->look(folder)).state;
        if (now.is_folder()) return {};
        // git's own tidying removes empty ones.
        if (now.exists() || !could_hold_git_objects(folder)) planner_->conflicts.insert(folder);
        add_extra(folder, now,
                  {.mode = S_IFDIR | 0755,
                   .user = ::geteuid(),
                   .group = ::getegid(),
                   .modified = milliseconds_since_1970() * (nanoseconds_per_second / 1000)});
        return make_way_to(folder);
    }

    Planner* planner_;
    const Wish* wish_;
    Step* step_;
    std::vector<bool> filled_;
    std::vector<const Entry*> sources_, targets_;  // of renames, by slot
    std::vector<Entry*> chosen_;
    std::map<std::string, Entry, TreeOrder> extras_;
    std::set<uint32_t> vacated_;
    std::map<uint32_t, State> edited_;
    std::string last_folder_;
};

Result<Planner::Future> Planner::look(const std::string& path) {
    if (const auto found = future_.find(path); found != future_.end()) return found->second;
    Result<State> now = finder_.look(path);
    if (!now) return error("cannot look at ", quote(path), ": ", now.failure().message);
    return Future{std::move(*now)};
}

Result<std::set<std::string>> Planner::children_of(const std::string& path) {
    std::set<std::string> paths;
    if (finder_.look(path).or_empty().is_folder()) {
        const Result<std::vector<std::string>> names = names_in(TRY(finder_.find(path)));
        if (!names) return error("cannot list ", quote(path), ": ", names.failure().message);
        for (const std::string& name : *names) paths.insert(join_path(path, name));
    }
    for (auto at = future_.upper_bound(path); at != future_.end() && is_beneath(at->first, path); ++at) {
        if (parent_of(at->first) == path) paths.insert(at->first);
    }
    return paths;
}

Result<bool> Planner::add(Step& step, std::vector<bool> filled) {
    return Part(*this, step, std::move(filled)).work_out();
}

}  // namespace cordon::undo
