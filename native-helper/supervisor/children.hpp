// Finds, signals and ends a tree from its root, a subreaper. `proc` is always the /proc folder.
#pragma once

#include <sys/types.h>
#include <sys/wait.h>

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace cordon::helper {

struct ProcessState {
    pid_t pid = 0;
    pid_t parent = 0;  // 0 if it is gone, or has none
    std::string name;  // which it chose itself
    char state = 'X';  // as ps shows it
    uint64_t cpu_ticks = 0;
    uint64_t threads = 0;
};

// 0 if it is gone, or has none.
pid_t parent_of_process(int proc, pid_t pid);

// Parents first. `spared` and what descends from them are left out.
std::vector<ProcessState> descendants_of(int proc, pid_t ancestor, std::span<const pid_t> spared = {});

// To all that descends from the caller, of which `group` is a part.
void signal_descendants(int proc, pid_t group, int number);

// Kills all that descends from `ancestor`, which is the caller or else stopped, but for `spared` and theirs.
// More can be born meanwhile, so it is called again until it returns false.
bool kill_descendants(int proc, pid_t ancestor, std::span<const pid_t> spared = {});

// musl's macro overflows an int for an exit code of 128 or more.
inline bool is_stopped(int status) {
    return WIFSTOPPED(static_cast<unsigned>(status));
}

}  // namespace cordon::helper
