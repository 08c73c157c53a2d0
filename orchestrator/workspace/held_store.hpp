// A workspace's held changes, on disk. docs/design/held-changes.md has the format and the reasons.
#pragma once

#include <list>

#include "orchestrator/state/store.hpp"
#include "orchestrator/workspace/trees.hpp"
#include "orchestrator/workspace/workspace.hpp"
#include "proto/rules/held_name.hpp"

namespace cordon {

inline constexpr size_t most_held_names = 1000;

struct HeldEntry {
    HeldName name;
    std::string folder;               // in the store
    bool has_placeholder = false;     // on the host, for a mount to stand on
    bool may_set_aside = false;       // the command has removed the name
    bool went_with_folder = false;    // and after it the folder that it was in
    std::string folder_identity;      // of the one that it is in, as last seen
    uint64_t lost_at = 0;             // when that folder was found missing, in seconds
    std::string host_stamp;           // as of when the user's edits were last brought in
    std::string stamps_with_changes;  // as of when the copy was last found to differ

    // What the host had when it was first changed, what the sandboxes see, and the host's own while it is out
    // of the way. Any may be absent.
    std::string base() const { return folder + "/base"; }
    std::string copy() const { return folder + "/copy"; }
    std::string aside() const { return folder + "/aside"; }
    // Shown for a removed folder that has to stay. It becomes the copy if the folder is used again.
    std::string stand_in() const { return folder + "/stand-in"; }
};

// One process at a time has it open. Trouble with the index throws.
class HeldStore {
public:
    enum class IfAbsent : uint8_t { leave, create };
    HeldStore(Workspace workspace, IfAbsent if_absent);
    HeldStore(const HeldStore&) = delete;
    HeldStore& operator=(const HeldStore&) = delete;
    ~HeldStore();

    // Its text, which changes with each save; empty if nothing is held. It waits for nobody.
    static std::string peek(const Workspace& workspace);

    const Workspace& workspace() const { return workspace_; }
    const std::string& folder() const { return folder_; }
    // 0 if nothing is held.
    uint64_t generation() const { return entries.empty() ? 0 : generation_; }

    // The one that `path` is or lies in, or null.
    HeldEntry* entry_at(std::string_view path);
    std::vector<HeldEntry*> entries_beneath(std::string_view path);
    // With an empty folder. It counts once it is in `entries`, and saved.
    Result<HeldEntry> new_entry(HeldName name);
    // Saves, and then removes its files.
    void drop(const HeldEntry& entry);

    // Renames a folder of the host's, and the entries beneath it. A crash leaves both done or neither.
    Status move_folder(const std::string& from, const std::string& to);

    // Writes the index, if it has changed or `is_news` for the other sandboxes.
    void save(bool is_news = false);
    // Removes what a crash has left, and the whole store if it is empty.
    void tidy();

    // The digest of each change as the user last saw it, by path. Nothing if they have not looked.
    using Reviewed = std::optional<std::map<std::string, std::string>>;
    Reviewed reviewed() const;
    void set_reviewed(const Reviewed& digests) const;

    std::list<HeldEntry> entries;

private:
    struct Move {
        std::string from, to;
        std::string inode;
    };

    bool lock(IfAbsent if_absent);
    Store file(std::string name) const;
    void load();
    Json as_json() const;
    void finish_move();

    Workspace workspace_;
    std::string folder_;
    Fd lock_;
    uint64_t generation_ = 0;
    std::optional<Move> move_;
    std::string saved_;
    bool has_saved_ = false;
};

}  // namespace cordon
