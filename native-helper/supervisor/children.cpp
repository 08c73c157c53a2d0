#include "native-helper/supervisor/children.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <csignal>
#include <cstdlib>
#include <memory>

#include "proto/base/fd.hpp"

namespace cordon::helper {
namespace {

ProcessState state_of(int proc, pid_t pid) {
    const Fd file(::openat(proc, concat(pid, "/stat").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string stat = read_all(file.get(), 4096).or_empty();
    // "PID (NAME) STATE PARENT …", where the command chooses NAME.
    const size_t name_start = stat.find('(') + 1;
    const size_t name_end = stat.rfind(") ");
    if (name_end == std::string::npos) return {pid};
    const std::vector<std::string_view> fields = split(std::string_view(stat).substr(name_end + 2), ' ');
    // Numbered as in proc(5).
    const auto field = [&](size_t number) {
        return number - 3 < fields.size() ? std::strtoull(&fields[number - 3].front(), nullptr, 10) : 0;
    };
    return {pid,
            static_cast<pid_t>(field(4)),
            stat.substr(name_start, name_end - name_start),
            stat[name_end + 2],
            field(14) + field(15),
            field(20)};
}

std::vector<ProcessState> all_processes(int proc) {
    std::vector<ProcessState> all;
    const int own = ::openat(proc, ".", O_RDONLY | O_CLOEXEC);
    const std::unique_ptr<DIR, int (*)(DIR*)> listing(own >= 0 ? ::fdopendir(own) : nullptr, ::closedir);
    while (const dirent* entry = listing ? ::readdir(listing.get()) : nullptr) {
        const auto pid = static_cast<pid_t>(std::strtol(entry->d_name, nullptr, 10));
        if (pid > 0) all.push_back(state_of(proc, pid));
    }
    std::ranges::sort(all, {}, &ProcessState::parent);
    return all;
}

// Its number cannot be reused before it is reaped.
void kill_child(pid_t pid) {
    // A group dies at once, however fast it forks. None spans two runs, as each run is a session.
    if (const pid_t group = ::getpgid(pid); group > 1 && group != ::getpgrp()) ::kill(-group, SIGKILL);
    ::kill(pid, SIGKILL);
}

// Further down a number can, so it is looked at again once there is a handle on it.
Fd handle_on(int proc, const ProcessState& seen) {
    Fd handle(static_cast<int>(::syscall(SYS_pidfd_open, seen.pid, 0)));
    return parent_of_process(proc, seen.pid) == seen.parent ? std::move(handle) : Fd();
}

void send_signal(const Fd& handle, int number) {
    ::syscall(SYS_pidfd_send_signal, handle.get(), number, nullptr, 0);
}

}  // namespace

pid_t parent_of_process(int proc, pid_t pid) {
    return state_of(proc, pid).parent;
}

std::vector<ProcessState> descendants_of(int proc, pid_t ancestor, std::span<const pid_t> spared) {
    const std::vector<ProcessState> all = all_processes(proc);
    std::vector<ProcessState> found{{ancestor}};
    for (size_t i = 0; i < found.size() && found.size() <= all.size(); ++i) {
        const pid_t parent = found[i].pid;
        for (const ProcessState& each : std::ranges::equal_range(all, parent, {}, &ProcessState::parent)) {
            if (!contains(spared, each.pid)) found.push_back(each);
        }
    }
    found.erase(found.begin());
    return found;
}

// The group at once, and otherwise parents first, or a shell could see its child die and go on to the next
// line. The handles are taken before, as a parent's end gives its children another.
void signal_descendants(int proc, pid_t group, int number) {
    std::vector<Fd> others;
    // The number of a group that has ended may be a stranger's by now.
    bool has_group = false;
    for (const ProcessState& each : descendants_of(proc, ::getpid())) {
        const bool is_in_group = ::getpgid(each.pid) == group;
        has_group = has_group || is_in_group;
        if (!is_in_group) others.push_back(handle_on(proc, each));
    }
    if (has_group) ::kill(-group, number);
    for (const Fd& handle : others) send_signal(handle, number);
}

// Not only children: one that a descendant traces can be kept from ending, and so from leaving its own to us.
bool kill_descendants(int proc, pid_t ancestor, std::span<const pid_t> spared) {
    const std::vector<ProcessState> descendants = descendants_of(proc, ancestor, spared);
    for (const ProcessState& each : descendants) {
        if (each.parent == ancestor) kill_child(each.pid);
    }
    for (const ProcessState& each : descendants) {
        if (each.parent != ancestor) send_signal(handle_on(proc, each), SIGKILL);
    }
    return !descendants.empty();
}

}  // namespace cordon::helper
