#include "orchestrator/workspace/undo/apply.hpp"

#include <fcntl.h>

#include <map>

#include "proto/rules/paths.hpp"

namespace cordon::undo {
namespace {

using Work = Entry::Work;

// At the top of a tree. A renamed file waits there if the store is on another file system.
constexpr std::string_view staging_name = ".cordon-draft-moving";
static_assert(staging_name.starts_with(draft_name), "no command may make it");

class Worker {
public:
    Worker(const Step& step, int folder, Side side)
        : step_(&step), folder_(folder), side_(side), moves_(step.moves(side)) {}

    Status take_out(const Entry& entry, Checking checking) {
        const State& state = entry.side(side_);
        if (!state.exists() || entry.work == Work::none || entry.work == Work::attributes) return {};
        const Result<Spot> spot = finder_.find(entry.path);
        const State now = spot ? TRY(look(*spot)) : State();
        if (!now.exists()) return {};
        if (state.is_folder()) return remove(*spot, true);
        // It has been copied, and perhaps not yet removed.
        if (find_stored(entry))
            return entry.work == Work::replace && is_same(now, state) ? remove(*spot, false) : Status();
        if (now.is_folder() ||
            (checking == Checking::fails_on_a_change && !is_same(now, state) && state.staged == 0))
            return error("it has changed meanwhile");

        const Spot slot = slot_in(folder_, state);
        if (entry.work == Work::rewrite) return copy_file(*spot, slot, "draft");
        const bool is_moved = moves_.at(state.slot) != nullptr;
        // Other names and descriptors would reach into the store.
        if (is_moved || (now.names == 1 &&
                         !(now.is_regular() && is_open_for(system::Use::writing, *spot).value_or(false)))) {
            if (Status moved = move_file(*spot, slot); moved.failure().number != EXDEV) return moved;
        }
        if (is_moved && stage(entry, *spot)) return {};
        TRY(copy_file(*spot, slot, "draft"));
        return remove(*spot, false);
    }

    Status put_in(const Entry& entry) {
        const State& state = entry.side(side_);
        if (!state.exists() || entry.work == Work::none || entry.work == Work::attributes) return {};
        const Spot spot = TRY(finder_.find(entry.path));
        if (state.is_folder()) {
            const auto make = [&] { return ::mkdirat(spot.folder, spot.name.c_str(), 0700) == 0; };
            if (with_rights(spot, false, make) || (errno == EEXIST && TRY(look(spot)).is_folder())) return {};
            return Error{std::strerror(errno), errno};
        }
        const Spot slot = slot_in(folder_, state);
        Status done = entry.work == Work::replace ? move_file(slot, spot) : Error{{}, ENOENT};
        if (done) return {};
        const std::optional<Spot> stored = find_stored(entry);
        // It is in place already.
        if (!stored) return {};
        done = entry.work == Work::rewrite ? rewrite_file(*stored, spot) : move_file(*stored, spot);
        if (done.failure().number == EXDEV) {
            done = copy_file(*stored, spot, std::string(draft_name));
            // The store's file system may keep coarser times, or no attributes.
            if (done) done = apply_attributes(spot, state);
        }
        if (!done && (done.failure().number != EEXIST || !is_same(TRY(look(spot)), state))) return done;
        return remove(*stored, false);
    }

    Status finish(const Entry& entry) {
        const State& state = entry.side(side_);
        const bool has_changed = state.has_attributes || !state.is_file() || entry.is_one_file() ||
                                 moves_.at(state.slot) != nullptr;
        if (!state.exists() || entry.work == Work::none || !has_changed) return {};
        const Result<Spot> spot = finder_.find(entry.path);
        const Status done = spot ? apply_attributes(*spot, state) : spot.failure();
        return entry.is_incidental() ? Status() : done;
    }

    void remove_staging() {
        for (const std::string& tree : step_->summary.trees) {
            if (const Result<Spot> spot = finder_.find(join_path(tree, staging_name)))
                std::ignore = remove(*spot, true);
        }
    }

    // A file with several names comes back as a copy. This gives it its other names again, where they lie in
    // the trees and still show the same.
    void rejoin() {
        std::map<FileId, std::vector<const Entry*>> groups;
        for (const Entry& entry : step_->entries) {
            const State& state = entry.side(side_);
            if (entry.work == Work::replace && state.is_regular() && state.names > 1)
                groups[state.id].push_back(&entry);
        }
        std::map<FileId, std::string> survivors;
        for (const Entry& entry : step_->entries) {
            const State& state = entry.side(side_);
            if (entry.work != Work::replace && state.is_regular() && groups.contains(state.id))
                survivors.emplace(state.id, entry.path);
        }
        const auto visit = [&](const std::string& path, const State& state) {
            if (groups.contains(state.id)) survivors.emplace(state.id, path);
            return survivors.size() < groups.size();
        };
        for (const std::string& tree : step_->summary.trees) {
            if (survivors.size() < groups.size()) std::ignore = walk(tree, visit);
        }
        for (const auto& [id, entries] : groups) {
            const auto survivor = survivors.find(id);
            for (const Entry* entry : entries)
                link_if_same(survivor != survivors.end() ? survivor->second : entries.front()->path,
                             entry->path);
        }
    }

private:
    void link_if_same(const std::string& model, const std::string& path) {
        const Spot from = other_finder_.find(model).or_empty();
        const Spot to = finder_.find(path).or_empty();
        const State one = look(from).or_empty();
        const State other = look(to).or_empty();
        if (!one.is_regular() || one.id == other.id || !is_same(one, other) || !have_same_content(from, to))
            return;
        const std::string draft(draft_name);
        const auto link = [&] {
            return ::linkat(from.folder, from.name.c_str(), to.folder, draft.c_str(), 0) == 0 &&
                   ::renameat(to.folder, draft.c_str(), to.folder, to.name.c_str()) == 0;
        };
        with_rights(from, false, [&] { return with_rights(to, false, link); });
        std::ignore = remove({to.folder, draft}, false);
    }

    std::string staged_path(const std::string& tree, const Entry& entry) const {
        return concat(join_path(tree, staging_name), "/", step_->summary.id, "-", entry.side(side_).slot);
    }

    bool stage(const Entry& entry, const Spot& spot) {
        return std::ranges::any_of(step_->summary.trees, [&](const std::string& tree) {
            const Result<Spot> top = other_finder_.find(join_path(tree, staging_name));
            if (!is_beneath(entry.path, tree) || !top) return false;
            with_rights(*top, false, [&] { return ::mkdirat(top->folder, top->name.c_str(), 0700) == 0; });
            const Result<Spot> place = other_finder_.find(staged_path(tree, entry));
            return place && move_file(spot, *place);
        });
    }

    std::optional<Spot> find_stored(const Entry& entry) {
        const State& state = entry.side(side_);
        if (Spot slot = slot_in(folder_, state); look(slot).or_empty().exists()) return slot;
        if (moves_.at(state.slot) == nullptr) return std::nullopt;
        for (const std::string& tree : step_->summary.trees) {
            const Result<Spot> place = other_finder_.find(staged_path(tree, entry));
            if (place && look(*place).or_empty().exists()) return *place;
        }
        return std::nullopt;
    }

    const Step* step_;
    int folder_;
    Side side_;
    std::vector<const Entry*> moves_;
    Finder finder_, other_finder_;
};

Status blaming(const Entry& entry, const Status& done) {
    if (done) return {};
    return Error{concat(quote(entry.path), ": ", done.failure().message), done.failure().number};
}

}  // namespace

Status clear(const Step& step, int folder, Side side, Checking checking, const Tick& tick) {
    Worker worker(step, folder, side);
    for (size_t i = step.entries.size(); i-- > 0; tick())
        TRY(blaming(step.entries[i], worker.take_out(step.entries[i], checking)));
    return {};
}

Status fill(const Step& step, int folder, Side side, const Tick& tick) {
    Worker worker(step, folder, side);
    for (const Entry& entry : step.entries) {
        TRY(blaming(entry, worker.put_in(entry)));
        tick();
    }
    const auto finish_all = [&](bool folders) -> Status {
        for (size_t i = step.entries.size(); i-- > 0;) {
            const Entry& entry = step.entries[i];
            if (entry.side(side).is_folder() == folders) TRY(blaming(entry, worker.finish(entry)));
        }
        return {};
    };
    TRY(finish_all(false));
    worker.rejoin();
    worker.remove_staging();
    // Last, since all else gives folders a new time.
    return finish_all(true);
}

}  // namespace cordon::undo
