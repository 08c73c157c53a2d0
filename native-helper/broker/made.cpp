#include "native-helper/broker/made.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <atomic>

#include "proto/folders.hpp"

namespace cordon::helper::broker {
namespace {

// Only the pages that are touched cost memory.
constexpr size_t slot_count = size_t{1} << 20U;
constexpr size_t longest_probe = 256;

uint64_t key_of(std::string_view bytes) {
    uint64_t hash = 0xcbf29ce484222325;
    for (const unsigned char byte : bytes) hash = (hash ^ byte) * 0x100000001b3;
    return hash | uint64_t{1} << 63U;
}

// With its birth, since inode numbers are reused.
uint64_t key_of(const Details& file) {
    return key_of(concat(file.type, " ", file.device, " ", file.inode, " ", file.born));
}

}  // namespace

Result<Made> Made::create() {
    void* memory = ::mmap(nullptr, slot_count * sizeof(uint64_t), PROT_READ | PROT_WRITE,
                          MAP_SHARED | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED) return os_error("cannot map the broker's table");
    Made made;
    made.slots_ = static_cast<uint64_t*>(memory);
    return made;
}

// The one that holds it, or else a free one, or else null.
uint64_t* Made::slot_for(uint64_t key) const {
    for (size_t probe = 0; probe < longest_probe; ++probe) {
        uint64_t& slot = slots_[((key >> 20U) + probe) % slot_count];
        const uint64_t held = std::atomic_ref(slot).load();
        if (held == key || held == 0) return &slot;
    }
    return nullptr;
}

void Made::add(uint64_t key) const {
    for (uint64_t* slot = nullptr; (slot = slot_for(key)) != nullptr;) {
        uint64_t free = 0;
        if (std::atomic_ref(*slot).compare_exchange_strong(free, key) || free == key) return;
    }
}

bool Made::has(uint64_t key) const {
    uint64_t* slot = slot_for(key);
    return slot != nullptr && std::atomic_ref(*slot).load() == key;
}

void Made::add(const Details& file) const {
    if (file.type != 0) add(key_of(file));
}

bool Made::has(const Details& file) const {
    return has(key_of(file));
}

void Made::add(std::string_view name) const {
    add(key_of(concat("@", name)));
}

bool Made::has(std::string_view name) const {
    return has(key_of(concat("@", name)));
}

bool Made::is_own(std::string_view folder) const {
    return has(Details::of(AT_FDCWD, std::string(folder)));
}

// What cannot be looked at may be there.
bool Made::exists(std::string_view path) const {
    return Details::of(AT_FDCWD, std::string(path)).type != 0 || (errno != ENOENT && errno != ENOTDIR);
}

bool Made::is_empty(std::string_view folder) const {
    const Result<std::vector<FolderEntry>> entries = list_folder(std::string(folder));
    return entries &&
           std::ranges::all_of(*entries, [](const FolderEntry& entry) { return entry.name == ".git"; });
}

}  // namespace cordon::helper::broker
