#include "native-helper/supervisor/children.hpp"

#include <dirent.h>
#include <fcntl.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "proto/fd.hpp"

namespace cordon::helper {

pid_t parent_of_process(int proc, pid_t pid) {
    const Fd file(::openat(proc, concat(pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    const Result<std::string> stat = read_all(file.get(), 4096);
    // "PID (NAME) STATE PARENT", where the command chooses NAME.
    const size_t name_end = stat ? stat->rfind(") ") : std::string::npos;
    if (name_end == std::string::npos || name_end + 4 >= stat->size()) return 0;
    return static_cast<pid_t>(std::strtol(stat->c_str() + name_end + 4, nullptr, 10));
}

// Only children, whose pids cannot be reused before they are reaped.
bool kill_children(int proc, pid_t parent, std::span<const pid_t> spared) {
    const int own = ::openat(proc, ".", O_RDONLY | O_CLOEXEC);
    if (own < 0) return true;
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(::fdopendir(own), ::closedir);
    bool found = false;
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
        const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
        if (pid <= 0 || contains(spared, pid) || parent_of_process(proc, pid) != parent) {
            continue;
        }
        found = true;
        // A group dies at once, however fast it forks. None spans two runs, as each run is a session.
        if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp()) ::kill(-group, SIGKILL);
        ::kill(pid, SIGKILL);
    }
    return found;
}

}  // namespace cordon::helper
