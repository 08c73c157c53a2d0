// The step that a recorder is writing. Each path enters its journal before the command changes it.
#pragma once

#include <memory>
#include <unordered_map>

#include "orchestrator/workspace/undo/room.hpp"

namespace cordon::undo {

class OpenStep {
public:
    // Gives `summary` its id and times. The store must outlive it.
    static Result<std::unique_ptr<OpenStep>> begin(const Store& store, Summary summary, uint64_t cap);
    OpenStep(const Store& store, Summary summary, uint64_t cap, Fd folder, Locked journal);

    uint64_t id() const { return step_.summary.id; }
    int bell() const { return bell_.get(); }
    size_t size() const { return step_.entries.size(); }

    // Whether somebody else has changed the path since the command last did. `now` is what is there.
    bool was_interrupted_at(const std::string& path, const State& now) const;

    // What is about to be lost there.
    enum class Keeping : uint8_t {
        name,
        attributes,
        content,          // by a write to the file
        content_by_copy,  // the file leaves the tree, and lives on
        obeyed,           // the same, and a tool obeys it where it was
        held,             // the same, for a removal that waits for review
        file,             // it is removed
    };
    // A failure is the reason why that cannot be undone. It need not be in the journal before `flush`.
    Status keep(Finder& finder, const std::string& path, const State& now, Keeping keeping);
    // For a file that a process still has open for writing, from the step before.
    Status keep_open(const std::string& path);
    // To a path that the step has kept, and may have settled.
    void expect_change(const std::string& path);
    // For a change that goes ahead though `keep` has failed.
    void note_unsaved(const std::string& path, const State& now, Keeping keeping);
    Status flush();

    // Records what the command has left so far, but for what is being written. Says whether that has changed.
    bool settle();
    // The same in slices, so that the command need not wait: for the paths that it has left alone since
    // `mark_due`.
    void mark_due();
    void settle_some();
    bool has_due() const { return !due_.empty(); }
    bool has_open_files() const { return !waiting_.empty(); }
    std::vector<std::string> open_files() const;

    // Its entries are gone if it has changed nothing.
    Result<Step> end();

private:
    enum class Saved : uint8_t { no, by_link, by_copy };
    struct Tracking {
        Saved saved = Saved::no;
        bool is_waiting = false;    // to be settled
        bool is_due = false;        // and it has not been touched since the broker's last pause
        bool is_only_open = false;  // the broker has said nothing of it in this step
    };
    using Names = std::unordered_multimap<FileId, size_t, HashOfFileId>;

    Result<size_t> touch(Finder& finder, const std::string& path, const State& now);
    void unsettle(size_t index);
    void inherit_from_other_name(size_t index);
    Status keep_attributes(Finder& finder, const std::string& path, const State& now);
    Status save(Finder& finder, const std::string& path, State now, Keeping keeping);
    Result<Saved> put_in_slot(Finder& finder, const std::string& path, const State& now, const State& before,
                              Keeping keeping);
    void share_slot(size_t from, size_t to);
    void unsave(size_t index);
    void log(size_t index);
    // The entries whose `before` is this file.
    std::vector<size_t> names_of(const State& now) const;
    bool settle(size_t index, Finder& finder, const std::optional<State>& seen = {});
    bool may_be_written(Finder& finder, const Entry& entry) const;
    static bool differs_from_result(const Entry& entry, const std::string& path, State now);
    bool is_overtaken() const;

    const Store* store_;
    Step step_;
    Fd folder_, bell_;
    Locked journal_;
    Room room_;
    int64_t begun_ns_;
    std::unordered_map<std::string_view, size_t> places_;
    Names files_;                        // by `before`
    Names results_;                      // the settled ones, by `after`
    std::vector<Tracking> tracking_;     // one for each entry
    std::vector<size_t> waiting_, due_;  // each waiting entry is in one of them
    std::string unwritten_;
    uint64_t journal_length_ = 0;
};

}  // namespace cordon::undo
