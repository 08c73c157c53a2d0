#include "native-helper/supervisor/leftovers.hpp"

#include <fcntl.h>

#include "native-helper/clock.hpp"
#include "native-helper/supervisor/children.hpp"
#include "proto/base/fd.hpp"

namespace cordon::helper {
namespace {

constexpr int64_t longest_idle_ms = 500;
constexpr int64_t longest_stay_ms = 3000;
constexpr size_t most_named = 8;

// A little writing takes less CPU time than the kernel shows.
std::string bytes_written_by(int proc, pid_t pid) {
    const Fd file(::openat(proc, concat(pid, "/io").c_str(), O_RDONLY | O_CLOEXEC));
    const std::string counts = read_all(file.get(), 4096).or_empty();
    const size_t start = std::min(counts.find("wchar"), counts.size());
    return counts.substr(start, counts.find('\n', start) - start);
}

}  // namespace

Leftovers::Leftovers(int proc)
    : proc_(proc), began_(milliseconds_now()), last_look_(began_), last_active_(began_) {}

std::optional<std::string> Leftovers::overstaying() {
    const int64_t now = milliseconds_now();
    if (now - last_look_ < interval_ms) return std::nullopt;
    last_look_ = now;

    std::string progress;
    std::vector<std::string> names;
    for (ProcessState& each : descendants_of(proc_, ::getpid())) {
        if (each.state == 'R' || each.state == 'D') last_active_ = now;
        progress += concat(each.pid, " ", each.cpu_ticks, bytes_written_by(proc_, each.pid), "\n");
        if (names.size() < most_named && !contains(names, each.name)) names.push_back(std::move(each.name));
    }
    if (std::exchange(progress_, progress) != progress) last_active_ = now;
    const bool has_time = now - last_active_ < longest_idle_ms && now - began_ < longest_stay_ms;
    return has_time || names.empty() ? std::nullopt : std::optional(join(names, ", "));
}

}  // namespace cordon::helper
