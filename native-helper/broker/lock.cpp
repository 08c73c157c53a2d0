#include "native-helper/broker/lock.hpp"

#include <sys/mman.h>

#include "native-helper/broker/aside.hpp"

namespace cordon::helper::broker {
namespace {

bool set(int file, Hold hold, int how) {
    const struct flock lock{static_cast<short>(hold), SEEK_SET, 0, 0, 0};
    return ::fcntl(file, how, &lock) == 0;
}

}  // namespace

Result<Lock> Lock::over(Fd file) {
    // Written, so that a full disk shows here and not as a fault in the mapping.
    const uint64_t first = 0;
    const bool has_room =
        ::lseek(file.get(), 0, SEEK_END) > 0 || ::pwrite(file.get(), &first, sizeof first, 0) == sizeof first;
    void* memory = has_room ? ::mmap(nullptr, sizeof first, PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0)
                            : MAP_FAILED;
    if (memory == MAP_FAILED || !set(file.get(), Hold::nothing, F_SETLK)) {
        return os_error("cannot use the brokers' lock");
    }
    Lock lock;
    lock.file_ = std::move(file);
    lock.generation_ = static_cast<uint64_t*>(memory);
    return lock;
}

bool Lock::take(Hold wanted) {
    if (wanted == Hold::nothing || wanted == held_ || is_held_alone()) return true;
    release();
    if (!set(file_.get(), wanted, F_SETLK)) {
        const Ticking timer;
        if (!set(file_.get(), wanted, F_SETLKW)) return false;
    }
    held_ = wanted;
    if (is_held_alone()) ++*generation_;
    return true;
}

void Lock::release() {
    if (is_held_alone()) ++*generation_;
    if (std::exchange(held_, Hold::nothing) != Hold::nothing) set(file_.get(), Hold::nothing, F_SETLK);
}

}  // namespace cordon::helper::broker
