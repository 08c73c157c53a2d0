#include "orchestrator/workspace/undo/room.hpp"

#include <fcntl.h>
#include <sys/statvfs.h>

#include <charconv>
#include <map>

#include "orchestrator/workspace/trees.hpp"

namespace cordon::undo {
namespace {

constexpr uint64_t mebibyte = uint64_t{1} << 20U;
// Large files leave the last of the room to small ones, which is what people write.
constexpr uint64_t largest_small_file = mebibyte;

constexpr off_t reserve_bytes = off_t{256} << 10U;

std::string reserve_path(const Store& store) {
    return store.workspace().state + "/undo-reserve";
}

// How far `bytes` more would cut into what must stay free.
uint64_t lack_of_disk(int folder, uint64_t bytes, bool is_large) {
    struct statvfs disk{};
    if (::fstatvfs(folder, &disk) != 0 || disk.f_blocks == 0) return 0;
    const uint64_t size = uint64_t{disk.f_blocks} * disk.f_frsize;
    const uint64_t kept_free =
        is_large ? std::min(size / 10, 2048 * mebibyte) : std::min(size / 20, 256 * mebibyte);
    const uint64_t free = disk.f_favail < disk.f_files / 100 ? 0 : uint64_t{disk.f_bavail} * disk.f_frsize;
    return std::max(kept_free + bytes, free) - free;
}

struct Droppable {
    uint64_t id = 0;
    uint64_t bytes = 0;
    double weight = 0;
    std::vector<uint32_t> slots;
};

// A saved version is a command's if an earlier step left exactly that file.
std::vector<Droppable> find_droppable(const Store& store) {
    std::map<FileId, std::pair<int64_t, uint64_t>> commands;
    std::vector<Droppable> all;
    for (const uint64_t id : store.ids()) {
        const Result<Step> step = store.read(id, step_name, Depth::entries);
        const Result<Fd> folder = store.folder_of(id);
        if (!step || !folder) continue;
        const std::vector<bool> filled = filled_slots(folder->get(), *step);
        Droppable found{id};
        for (const Entry& entry : step->entries) {
            const State& saved = entry.undone_in == 0 ? entry.before : entry.after;
            const auto left = commands.find(saved.id);
            const bool is_commands =
                saved.is_commands ||
                (left != commands.end() && left->second == std::pair(saved.modified, saved.size));
            if (!saved.is_regular() || !is_commands || !filled[saved.slot]) continue;
            found.bytes += saved.room;
            found.slots.push_back(saved.slot);
        }
        for (const Entry& entry : step->entries) {
            if (entry.after.is_commands) commands[entry.after.id] = {entry.after.modified, entry.after.size};
        }
        found.weight =
            static_cast<double>(found.bytes) *
            static_cast<double>(std::max<int64_t>(milliseconds_since_1970() - step->summary.time, 1));
        if (found.bytes > 0) all.push_back(std::move(found));
    }
    std::ranges::sort(all, std::greater(), &Droppable::weight);
    return all;
}

void drop(const Store& store, const Droppable& unwanted) {
    Result<Step> step = store.read(unwanted.id, step_name, Depth::entries);
    const Result<Fd> folder = store.folder_of(unwanted.id);
    if (!step || !folder) return;
    for (const uint32_t slot : unwanted.slots) ::unlinkat(folder->get(), concat(slot).c_str(), 0);
    step->summary.bytes = bytes_of(*step, filled_slots(folder->get(), *step));
    std::ignore = write_step(folder->get(), step_name, *step);
}

// Frees `needed` or nothing but what has expired, and goes on to `wanted` if it can.
void make_room(const Store& store, uint64_t needed, uint64_t wanted) {
    const Result<Locked> locked = store.lock_history(std::chrono::milliseconds(200));
    if (!locked || store.is_undo_pending()) return;
    const uint64_t before = store.count_bytes();
    drop_expired(store);
    uint64_t freed = before - std::min(before, store.count_bytes());
    const std::vector<Droppable> all = freed < needed ? find_droppable(store) : std::vector<Droppable>();
    uint64_t possible = freed;
    for (const Droppable& each : all) possible += each.bytes;
    for (const Droppable& each : all) {
        // Small steps are somebody's edits, and are not dropped just to have room to spare.
        if (possible < needed || freed >= wanted || (freed >= needed && each.bytes < wanted / 20)) break;
        drop(store, each);
        freed += each.bytes;
    }
    std::ignore = store.recount();
}

}  // namespace

Status Room::claim(uint64_t needed, uint64_t wanted) {
    const bool is_large = needed > largest_small_file;
    const uint64_t cap = is_large ? cap_ - (cap_ / 10) : cap_;
    for (bool is_first = true;; is_first = false) {
        uint64_t over_cap = 0;
        const uint64_t over_disk = lack_of_disk(folder_, needed, is_large);
        if (lack_of_disk(folder_, wanted, is_large) > 0) wanted = needed;
        TRY(store_->update_ledger([&](Ledger& ledger) -> Status {
            over_cap = std::max(ledger.bytes + needed, cap) - cap;
            if (over_cap > 0 || over_disk > 0) return {};
            wanted = std::min(wanted, cap - ledger.bytes);
            const Fd file(::openat(folder_, claim_name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
            if (!file || !write_all(file.get(), concat(claimed_ + wanted, "\n")))
                return os_error("cannot write to the undo store");
            ledger.bytes += wanted;
            return {};
        }));
        if (over_cap == 0 && over_disk == 0) break;
        // Looking costs much, and a step that has found nothing for a small file will find nothing later.
        if (!is_first || has_made_room_ || needed > cap) {
            has_made_room_ = has_made_room_ || !is_large;
            if (over_cap == 0) return error("the disk of ", store_->workspace().state, " is nearly full");
            return error("the undo store would pass its cap of ", in_words(cap_), R"( ("undo.maxBytes"))");
        }
        const uint64_t lack = std::max(over_cap, over_disk);
        make_room(*store_, lack, lack + (cap_ / 5));
    }
    claimed_ += wanted;
    unused_ += wanted;
    return {};
}

Status Room::take(uint64_t bytes) {
    if (bytes > largest_small_file) {
        TRY(claim(bytes, bytes));
    } else if (bytes > unused_) {
        TRY(claim(bytes, std::max(bytes, std::min(cap_ / 64, 4 * mebibyte))));
    }
    unused_ -= bytes;
    return {};
}

void Room::close(uint64_t bytes) {
    std::ignore = store_->update_ledger([&](Ledger& ledger) {
        ledger.bytes = ledger.bytes - std::min(ledger.bytes, claimed_) + bytes;
        return Status();
    });
    ::unlinkat(folder_, claim_name, 0);
    claimed_ = unused_ = 0;
}

std::vector<bool> filled_slots(int folder, const Step& step) {
    std::vector<bool> filled(step.summary.next_slot);
    for (const std::string& name : names_in({folder, "."}).or_empty()) {
        size_t slot = 0;
        std::from_chars(name.data(), name.data() + name.size(), slot);
        if (slot != 0 && slot < filled.size()) filled[slot] = true;
    }
    return filled;
}

uint64_t bytes_of(const Step& step, const std::vector<bool>& filled_slots) {
    constexpr uint64_t for_folder_and_file = 8192;
    constexpr uint64_t for_entry = 100;
    uint64_t bytes = for_folder_and_file;
    for (const Entry& entry : step.entries) {
        bytes +=
            for_entry + entry.path.size() + entry.before.attributes.size() + entry.after.attributes.size();
        for (const State* state : {&entry.before, &entry.after}) {
            if (state->is_file() && filled_slots[state->slot]) bytes += state->room;
        }
    }
    return bytes;
}

void keep_reserve(const Store& store) {
    if (lack_of_disk(store.folder(), reserve_bytes, false) > 0) return;
    const Fd file(::open(reserve_path(store).c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (file) system::allocate(file.get(), reserve_bytes);
}

void spend_reserve_if_needed(const Store& store) {
    struct statvfs disk{};
    if (::fstatvfs(store.folder(), &disk) == 0 && uint64_t{disk.f_bavail} * disk.f_frsize < mebibyte)
        ::unlink(reserve_path(store).c_str());
}

void drop_expired(const Store& store) {
    if (store.is_undo_pending()) return;
    bool has_dropped = false;
    for (const uint64_t id : store.ids()) {
        const Result<Step> step =
            store.read(id, store.has(id, step_name) ? step_name : journal_name, Depth::summary);
        if (!step || step->summary.expires > milliseconds_since_1970()) continue;
        // A recorder may have kept it open all that time.
        const Result<Fd> folder = store.folder_of(id);
        if (folder && Locked::take(folder->get(), journal_name, {}))
            has_dropped = store.remove(id) || has_dropped;
    }
    if (has_dropped) std::ignore = store.recount();
}

bool is_sweep_due(const std::string& state) {
    constexpr int64_t hour_ms = 3'600'000;
    const std::string path = state + "/undo-swept";
    const State last = Finder().look(path).or_empty();
    if (last.exists() && std::abs(milliseconds_since_1970() - (last.modified / 1'000'000)) < hour_ms)
        return false;
    const Fd file(::open(path.c_str(), O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600));
    return file && ::futimens(file.get(), nullptr) == 0 && last.exists();
}

void sweep(const std::string& state) {
    each_store(state, [](const Store& store) {
        if (const Result<Locked> locked = store.lock_history({})) drop_expired(store);
    });
}

std::string in_words(uint64_t bytes) {
    constexpr std::array units{" KiB", " MiB", " GiB", " TiB"};
    size_t unit = 0;
    while (unit + 1 < units.size() && bytes >> (10 * (unit + 2)) > 0) ++unit;
    const uint64_t tenths = (bytes * 10) >> (10 * (unit + 1));
    return concat(tenths / 10, tenths < 100 && tenths % 10 != 0 ? concat(".", tenths % 10) : "",
                  units.at(unit));
}

}  // namespace cordon::undo
