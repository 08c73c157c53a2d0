#include "native-helper/broker/core/crew.hpp"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>

#include <atomic>

#include "native-helper/broker/core/turn.hpp"
#include "native-helper/clock.hpp"
#include "proto/base/fd.hpp"

namespace cordon::helper::broker::crew {
namespace {

// About a quarter of a call needs the turn.
constexpr size_t most_useful = 4;
constexpr size_t calls_in_a_sample = 128;
// With more time between calls, one thread keeps up.
constexpr int64_t busy_ns_per_call = 150'000;

struct Member {
    sem_t waking;
};

std::array<Member, most_useful> members;
std::function<void()> work;
size_t allowed = 0;
size_t started = 0;
std::atomic<size_t> wanted = 0;

int bell_file = -1;
bool is_listening = false;
bool was_busy = false;
bool is_reaper_asleep = false;

struct Sample {
    int64_t start_ns = 0;
    size_t calls = 0;
    size_t changes_of_caller = 0;
    pid_t last_caller = 0;
    std::vector<pid_t> callers;
} sample;

void wake_reaper() {
    was_busy = true;
    if (std::exchange(is_reaper_asleep, false)) ::eventfd_write(bell_file, 1);
}

void* live_as(void* own) {
    auto* member = static_cast<Member*>(own);
    // For a umask of its own. Containers may refuse this, and the reaper's thread then goes on alone.
    if (::unshare(CLONE_FS) != 0) return nullptr;
    {
        const Turn mine;
        is_listening = true;
        wake_reaper();
    }
    for (;;) {
        // The kernel wakes all that listen, for each call.
        while (std::cmp_greater_equal(member - members.data(), wanted.load())) ::sem_wait(&member->waking);
        work();
    }
}

bool start(Member& member) {
    constexpr size_t stack_size = size_t{8} << 20U;
    if (bell_file < 0) bell_file = ::eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    if (bell_file < 0) return false;
    if (!takes_turns()) begin_taking_turns();
    ::sem_init(&member.waking, 0, 0);
    pthread_attr_t attributes;
    ::pthread_attr_init(&attributes);
    ::pthread_attr_setstacksize(&attributes, stack_size);
    pthread_t thread{};
    return ::pthread_create(&thread, &attributes, live_as, &member) == 0;
}

size_t usable_cpus() {
    cpu_set_t cpus{};
    return ::sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? static_cast<size_t>(CPU_COUNT(&cpus)) : 1;
}

void employ(size_t count) {
    if (count > 1) count = std::min({count, allowed, usable_cpus()});
    if (started == 0 && count < 2) return;
    const size_t before = wanted.exchange(std::max<size_t>(count, 1));
    for (size_t i = before; i < std::min(count, started); ++i) ::sem_post(&members.at(i).waking);
    // The first never rests, so no other may start unless that one has worked.
    const size_t most = is_listening ? count : 1;
    while (started < most && start(members.at(started))) ++started;
}

}  // namespace

void allow(size_t most_threads, std::function<void()> serve_one) {
    allowed = std::min(most_threads, most_useful);
    work = std::move(serve_one);
}

void note_call(pid_t caller) {
    if (is_listening) wake_reaper();
    if (std::exchange(sample.last_caller, caller) != caller) ++sample.changes_of_caller;
    if (sample.callers.size() < allowed && !contains(sample.callers, caller))
        sample.callers.push_back(caller);
    if (++sample.calls < calls_in_a_sample) return;
    const int64_t now = nanoseconds_now();
    const bool is_crowded = now - sample.start_ns < int64_t{calls_in_a_sample} * busy_ns_per_call &&
                            sample.changes_of_caller >= calls_in_a_sample / 4;
    employ(is_crowded ? sample.callers.size() : 1);
    sample = {.start_ns = now};
}

bool has_taken_over() {
    return is_listening;
}

int bell() {
    return bell_file;
}

void begin_round() {
    eventfd_t rings = 0;
    if (bell_file >= 0 && !is_reaper_asleep) ::eventfd_read(bell_file, &rings);
    is_reaper_asleep = !std::exchange(was_busy, false);
}

int patience_ms() {
    return is_listening && !is_reaper_asleep ? 1 : -1;
}

bool has_thread(pid_t number) {
    // No signal is sent.
    return number > 0 && (::syscall(SYS_tgkill, ::getpid(), number, 0) == 0 || errno != ESRCH);
}

}  // namespace cordon::helper::broker::crew
