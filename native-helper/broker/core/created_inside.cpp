#include "native-helper/broker/core/created_inside.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/random.h>

#include <atomic>

#include "native-helper/broker/core/turn.hpp"

namespace cordon::helper::broker {
namespace {

// Only the pages that are touched cost memory.
constexpr size_t slot_count = size_t{1} << 20U;
constexpr size_t longest_probe = 128;
constexpr size_t probe_step = 40'503;

}  // namespace

Result<CreatedInside> CreatedInside::create() {
    void* memory = ::mmap(nullptr, slot_count * sizeof(Slot), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return os_error("cannot map the broker's table");
    CreatedInside created;
    created.slots_ = static_cast<Slot*>(memory);
    if (::getrandom(&created.key_, sizeof created.key_, 0) < 0) return os_error("getrandom");
    return created;
}

// A polynomial at a secret point, in place of its birth.
FileStatus CreatedInside::with_fact(const FileStatus& file, std::string_view fact) const {
    constexpr uint64_t prime = (uint64_t{1} << 61U) - 1;
    FileStatus marked = file;
    marked.born = 1;
    for (const char letter : fact) {
        marked.born = static_cast<uint64_t>(
            ((__uint128_t{marked.born} * (key_ % prime)) + static_cast<uint8_t>(letter)) % prime);
    }
    return marked;
}

// Neighbours share a page, and an inode that is used again and again does not fill one chain.
CreatedInside::Slot& CreatedInside::slot(const FileStatus& file, size_t probe) const {
    return slots_[(file.inode + (probe * probe_step * (1 + (2 * (file.born % 65'521))))) % slot_count];
}

void CreatedInside::add(const FileStatus& file) const {
    for (size_t probe = 0; probe < longest_probe && file.type != 0 && !has(file); ++probe) {
        Slot& chosen = slot(file, probe);
        uint64_t free = 0;
        if (!std::atomic_ref(chosen.inode).compare_exchange_strong(free, file.inode)) continue;
        chosen.born = file.born;
        std::atomic_ref(chosen.device).store(file.device);
    }
}

bool CreatedInside::has(const FileStatus& file) const {
    for (size_t probe = 0; probe < longest_probe && file.type != 0; ++probe) {
        Slot& each = slot(file, probe);
        const uint64_t inode = std::atomic_ref(each.inode).load();
        if (inode == 0) break;
        if (inode == file.inode && std::atomic_ref(each.device).load() == file.device &&
            each.born == file.born) {
            return true;
        }
    }
    return false;
}

bool CreatedInside::is_own(std::string_view folder) const {
    before_looking();
    return has(FileStatus::of(AT_FDCWD, std::string(folder)));
}

// Or two names that are each harmless alone could be made at once.
void CreatedInside::before_looking() const {
    await_errands();
}

}  // namespace cordon::helper::broker
