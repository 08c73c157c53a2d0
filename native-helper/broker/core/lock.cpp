#include "native-helper/broker/core/lock.hpp"

#include <sys/mman.h>

#include <atomic>

#include "native-helper/broker/core/blocking_calls.hpp"

namespace cordon::helper::broker {
namespace {

constexpr unsigned settings_shift = 32;

bool set(int file, LockMode hold, int how, LockRange range = {}) {
    const struct flock lock{static_cast<short>(hold), SEEK_SET, static_cast<off_t>(range.start),
                            static_cast<off_t>(range.length), 0};
    return ::fcntl(file, how, &lock) == 0;
}

}  // namespace

Result<Lock> Lock::over(Fd file, std::span<const LockRange> ranges) {
    // Written, so that a full disk shows here and not as a fault in the mapping.
    const uint64_t first = 0;
    const bool has_room =
        ::lseek(file.get(), 0, SEEK_END) > 0 || ::pwrite(file.get(), &first, sizeof first, 0) == sizeof first;
    void* memory = has_room ? ::mmap(nullptr, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                            : MAP_FAILED;
    if (memory == MAP_FAILED || !set(file.get(), LockMode::unlocked, F_SETLK)) {
        return os_error("cannot use the brokers' lock");
    }
    Lock lock;
    lock.file_ = std::move(file);
    lock.ranges_ = ranges;
    lock.generation_.reset(static_cast<uint64_t*>(memory));
    return lock;
}

void Lock::Unmap::operator()(uint64_t* memory) const {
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
    if (wanted == LockMode::unlocked || wanted == held_ || is_held_alone()) return true;
    release();
    if (const LockRange* contested = try_all(wanted)) {
        const Ticking timer;
        if (!set(file_.get(), wanted, F_SETLKW, *contested) || try_all(wanted) != nullptr) return false;
    }
    held_ = wanted;
    if (is_held_alone()) ++std::atomic_ref(*generation_);
    return true;
}

void Lock::release() {
    if (is_held_alone()) ++std::atomic_ref(*generation_);
    if (std::exchange(held_, LockMode::unlocked) != LockMode::unlocked)
        set(file_.get(), LockMode::unlocked, F_SETLK);
}

uint64_t Lock::generation() const {
    return std::atomic_ref(*generation_);
}

uint64_t Lock::settings_generation() const {
    return generation() >> settings_shift;
}

// NOLINTNEXTLINE(readability-make-member-function-const): it changes what all brokers see
void Lock::note_new_settings() {
    std::atomic_ref(*generation_) += uint64_t{1} << settings_shift;
}

}  // namespace cordon::helper::broker
