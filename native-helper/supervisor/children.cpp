#include "native-helper/supervisor/children.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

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

namespace {

struct Descent {
    pid_t parent, pid;

    auto operator<=>(const Descent&) const = default;
};

std::vector<Descent> all_processes(int proc) {
    std::vector<Descent> all;
    const int own = ::openat(proc, ".", O_RDONLY | O_CLOEXEC);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(own >= 0 ? ::fdopendir(own) : nullptr, ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
        const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
        if (pid > 0) all.push_back({parent_of_process(proc, pid), pid});
    }
    std::ranges::sort(all);
    return all;
}

// Its number cannot be reused before it is reaped.
void kill_child(pid_t pid) {
    // A group dies at once, however fast it forks. None spans two runs, as each run is a session.
    if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp()) ::kill(-group, SIGKILL);
    ::kill(pid, SIGKILL);
}

// Its number can, so it is looked at again once there is a handle on it.
void kill_further_down(int proc, const Descent& seen) {
    const Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, seen.pid, 0)));
    if (parent_of_process(proc, seen.pid) == seen.parent) {
        ::syscall(SYS_pidfd_send_signal, handle.get(), SIGKILL, nullptr, 0);
    }
}

}  // namespace

// Not only children: one that a descendant traces can be kept from ending, and so from leaving its own to us.
bool kill_descendants(int proc, pid_t ancestor, std::span<const pid_t> spared) {
    const std::vector<Descent> all = all_processes(proc);
    std::vector<Descent> found{{0, ancestor}};
    for (size_t i = 0; i < found.size() && found.size() <= all.size(); ++i) {
        for (const Descent& each : std::ranges::equal_range(all, found[i].pid, {}, &Descent::parent)) {
            if (!contains(spared, each.pid)) found.push_back(each);
        }
    }
    const std::span descendants = std::span(found).subspan(1);
    for (const Descent& each : descendants) {
        if (each.parent == ancestor) kill_child(each.pid);
    }
    for (const Descent& each : descendants) {
        if (each.parent != ancestor) kill_further_down(proc, each);
    }
    return !descendants.empty();
}

}  // namespace cordon::helper
