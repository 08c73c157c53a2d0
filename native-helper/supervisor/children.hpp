// Ends a tree from its root, a subreaper.
#pragma once

#include <sys/types.h>

#include <span>

namespace cordon::helper {

// 0 if it is gone, or has none.
pid_t parent_of_process(int proc, pid_t pid);

// Kills this process's children but for `spared`, and their process groups. Their own children become ours
// as they die, so it is called again until it returns false. `proc` is the /proc folder.
// `parent` is the caller, or else stopped.
bool kill_children(int proc, pid_t parent, std::span<const pid_t> spared = {});

}  // namespace cordon::helper
