// The host's side of a held name: its mount point, and the user's own edits. No content of a command's is
// written to the host here.
#pragma once

#include "orchestrator/workspace/held_changes.hpp"

namespace cordon {

// As the user has it, wherever that is just now.
Result<Tree> read_hosts_version(const HeldEntry& entry);

// Brings the user's edits into the base and the copy, where they do not clash with a held change.
void bring_in_edits(HeldEntry& entry);

// Makes the host have something at the name that a file of `mode` can be mounted on. For 0 it clears the
// name, if the host's own file may be set aside.
Status fit_mount_point(HeldStore& store, HeldEntry& entry, mode_t mode);
inline Status fit_mount_point(HeldStore& store, HeldEntry& entry) {
    return fit_mount_point(store, entry, status_of(entry.copy()).st_mode);
}

// Leaves the host as the user had it.
Status restore_host(HeldEntry& entry);
// The first part of a name may have been removed, or the user may have moved the folder that it was in.
Status make_way_to(const std::string& path);

// Whether the host still has what the base has.
bool is_host_unchanged(const HeldEntry& entry);

// A folder that the user has moved away may come back, so its entries are kept for a while. This drops those
// whose place another folder has taken.
void forget_replaced_folders(HeldStore& store);
// Saves once for all the placeholders that `fit_mount_point` is about to make.
void announce_placeholders(HeldStore& store, std::span<HeldEntry* const> entries);

// For when no sandbox is open: takes placeholders away, and drops what no longer differs.
void settle(HeldStore& store);

}  // namespace cordon
