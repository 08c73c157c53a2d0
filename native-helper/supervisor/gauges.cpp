#include "native-helper/supervisor/gauges.hpp"

#include <fcntl.h>
#include <sys/statfs.h>
#include <sys/sysinfo.h>

#include "native-helper/clock.hpp"
#include "native-helper/supervisor/children.hpp"

namespace cordon::helper {
namespace {

constexpr int64_t time_between_counts_ms = 10;

// It wraps around, so only differences mean anything.
uint16_t machines_threads() {
    struct sysinfo machine{};
    ::sysinfo(&machine);
    return machine.procs;
}

}  // namespace

Gauges::Gauges(const control::Request& request, int channel, int proc)
    : channel_(channel), proc_(proc), machines_threads_at_start_(machines_threads()) {
    for (const std::string& path : request.private_folders) {
        Folder& folder = folders_.emplace_back(Folder{path, try_open_exact(AT_FDCWD, path)});
        // In a kept sandbox, what earlier runs left there is not this one's doing.
        folder.was_full = true;
        sample_folder(folder);
        folder.used_at_start = folder.used;
    }
}

void Gauges::sample() {
    if (is_filling() || milliseconds_now() != last_sample_) sample_now();
}

void Gauges::sample_now() {
    last_sample_ = milliseconds_now();
    uint64_t bytes = 0;
    for (Folder& folder : folders_) {
        sample_folder(folder);
        bytes += folder.used - std::min(folder.used, folder.used_at_start);
    }
    peak_bytes_ = std::max(peak_bytes_, bytes);
    sample_processes();
}

void Gauges::sample_folder(Folder& folder) {
    struct statfs space{};
    if (::fstatfs(folder.handle.get(), &space) != 0) return;
    const uint64_t size = space.f_blocks * space.f_bsize;
    const uint64_t used = size - (space.f_bfree * space.f_bsize);
    if (used > folder.used && used > folder.used_at_start + (size / 256)) last_growth_ = last_sample_;
    folder.used = used;
    const bool is_full = space.f_bfree == 0 || space.f_ffree == 0;
    if (std::exchange(folder.was_full, is_full) || !is_full) return;
    report(concat(space.f_bfree == 0 ? "more space in " : "more files in ", folder.path), "temporaryBytes",
           size);
}

void Gauges::sample_processes() {
    const uint64_t most = processes_.most;
    // The machine's own count costs nothing, and nearly always rules it out.
    const auto growth = static_cast<int16_t>(machines_threads() - machines_threads_at_start_);
    if (most == 0 || std::cmp_less(growth, most / 2)) return;
    last_growth_ = last_sample_;
    if (last_sample_ - last_count_ < time_between_counts_ms) return;

    if (::getuid() == 0 && can_fork_under(0)) {
        uint64_t threads = 0;
        for (const ProcessState& each : descendants_of(proc_, ::getpid())) threads += each.threads;
        is_out_of_bounds_ = threads > most;
    }
    // A little below it, since a command that is refused a process soon gives up others.
    if (is_out_of_bounds_ || !can_fork_under(processes_.resource_limit - (most / 32))) {
        report("another process", "processes", most);
        processes_ = {};
    }
    last_count_ = milliseconds_now();
}

void Gauges::report(std::string target, const char* limit, uint64_t value) const {
    const control::Denial denial{
        DenialKind::limit, std::move(target), {Reason::limit, {limit, concat(value)}}};
    (void)control::send(channel_, control::Type::denied, 1, control::encode(denial));
}

}  // namespace cordon::helper
