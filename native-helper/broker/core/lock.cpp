#include "native-helper/broker/core/lock.hpp"

#include <sys/mman.h>

#include <atomic>

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/turn.hpp"
#include "native-helper/clock.hpp"

namespace cordon::helper::broker {
namespace {

constexpr unsigned settings_shift = 32;

std::atomic<uint64_t> own_tenure = 0;

bool set(int file, LockMode hold, int how, LockRange range = {}) {
    const struct flock lock{static_cast<short>(hold), SEEK_SET, static_cast<off_t>(range.start),
                            static_cast<off_t>(range.length), 0};
    return ::fcntl(file, how, &lock) == 0;
}

}  // namespace

Result<Lock> Lock::over(Fd file, std::span<const LockRange> ranges) {
    // Written, so that a full disk shows here and not as a fault in the mapping.
    const uint64_t none = 0;
    const bool has_room =
        std::cmp_greater_equal(::lseek(file.get(), 0, SEEK_END), sizeof(LockContent)) ||
        ::pwrite(file.get(), &none, sizeof none, offsetof(LockContent, waits)) == sizeof none;
    void* memory =
        has_room ? ::mmap(nullptr, sizeof(LockContent), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                 : MAP_FAILED;
    if (memory == MAP_FAILED || !set(file.get(), LockMode::unlocked, F_SETLK)) {
        return os_error("cannot use the brokers' lock");
    }
    Lock lock;
    lock.file_ = std::move(file);
    lock.ranges_ = ranges;
    lock.shared_.reset(static_cast<LockContent*>(memory));
    lock.waits_seen_ = std::atomic_ref(lock.shared_->waits);
    return lock;
}

void Lock::Unmap::operator()(LockContent* memory) const {
    ::munmap(memory, sizeof *memory);
}

const LockRange* Lock::try_all(LockMode wanted) {
    for (const LockRange& range : ranges_) {
        if (set(file_.get(), wanted, F_SETLK, range)) continue;
        // Whoever waits holds nothing, so a broker that is stopped holds up only those that it overlaps.
        set(file_.get(), LockMode::unlocked, F_SETLK);
        return &range;
    }
    return nullptr;
}

bool Lock::take(LockMode wanted) {
    if (is_kept_ && wanted == LockMode::shared) {
        is_kept_ = false;
        held_ = wanted;
    }
    // A call that needs no lock may take long.
    if (is_kept_) release();
    if (wanted == LockMode::unlocked || wanted == held_ || is_held_alone()) return true;
    release();
    if (const LockRange* contested = try_all(wanted)) {
        ++std::atomic_ref(shared_->waits);
        const Ticking timer;
        if (!set(file_.get(), wanted, F_SETLKW, *contested) || try_all(wanted) != nullptr) return false;
    }
    held_ = wanted;
    ++own_tenure;
    taken_ns_ = nanoseconds_now();
    if (is_held_alone()) ++std::atomic_ref(shared_->generation);
    return true;
}

void Lock::release() {
    if (!is_held() && !is_kept_) return;
    await_errands();
    if (is_held_alone()) ++std::atomic_ref(shared_->generation);
    ++own_tenure;
    set(file_.get(), LockMode::unlocked, F_SETLK);
    held_ = LockMode::unlocked;
    is_kept_ = false;
}

bool Lock::may_keep() {
    const int64_t now = nanoseconds_now();
    const uint64_t waits = std::atomic_ref(shared_->waits);
    if (std::exchange(waits_seen_, waits) != waits) keep_from_ns_ = now + nanoseconds_per_second;
    return now >= keep_from_ns_ && now - taken_ns_ < kept_ms * (nanoseconds_per_second / 1000);
}

void Lock::put_down() {
    if (held_ == LockMode::shared) keep();
    if (!is_kept_ || !may_keep()) release();
}

void Lock::keep() {
    ASSERT(held_ == LockMode::shared);
    held_ = LockMode::unlocked;
    is_kept_ = true;
}

void Lock::release_if_overdue() {
    if (is_kept_ && !may_keep()) release();
}

uint64_t Lock::tenure() {
    return own_tenure;
}

uint64_t Lock::generation() const {
    return std::atomic_ref(shared_->generation);
}

uint64_t Lock::settings_generation() const {
    return generation() >> settings_shift;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what all brokers see
void Lock::note_new_settings() {
    std::atomic_ref(shared_->generation) += uint64_t{1} << settings_shift;
}

}  // namespace cordon::helper::broker
