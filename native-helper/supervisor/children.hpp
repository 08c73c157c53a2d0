// Ends a tree from its root, a subreaper.
#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include <span>

namespace cordon::helper {

// 0 if it is gone, or has none.
pid_t parent_of_process(int proc, pid_t pid);

// Kills all that descends from `ancestor`, which is the caller or else stopped, but for `spared` and theirs.
// More can be born meanwhile, so it is called again until it returns false. `proc` is the /proc folder.
bool kill_descendants(int proc, pid_t ancestor, std::span<const pid_t> spared = {});

// musl's macro overflows an int for an exit code of 128 or more.
inline bool is_stopped(int status) {
    return WIFSTOPPED(static_cast<unsigned>(status));
}

}  // namespace cordon::helper
