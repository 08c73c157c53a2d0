#include "proto/syscalls/table.hpp"

#include <algorithm>
#include <array>

namespace cordon {
namespace {

constexpr int absent = Syscall::absent;

constexpr auto table = std::to_array<Syscall>({
#include "proto/syscalls/table.inc"
});
static_assert(std::ranges::is_sorted(table, {}, &Syscall::name));

// Hundreds of names are looked up for each filter, so by a hash. A slot holds an index plus one.
constexpr size_t slot_count = 2048;

constexpr size_t first_slot(std::string_view name) {
    size_t mixed = 0;
    for (const char letter : name) mixed = mixed * 37 + static_cast<unsigned char>(letter);
    return mixed % slot_count;
}

constexpr auto slots = [] {
    std::array<uint16_t, slot_count> all{};
    for (size_t i = 0; i < table.size(); ++i) {
        size_t at = first_slot(table.at(i).name);
        while (all.at(at) != 0) at = (at + 1) % slot_count;
        all.at(at) = static_cast<uint16_t>(i + 1);
    }
    return all;
}();

}  // namespace

std::span<const Syscall> all_syscalls() {
    return table;
}

const Syscall* find_syscall(std::string_view name) {
    for (size_t at = first_slot(name); slots.at(at) != 0; at = (at + 1) % slot_count) {
        if (const Syscall& call = table.at(slots.at(at) - 1U); call.name == name) return &call;
    }
    return nullptr;
}

}  // namespace cordon
