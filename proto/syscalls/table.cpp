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

}  // namespace

std::span<const Syscall> all_syscalls() {
    return table;
}

const Syscall* find_syscall(std::string_view name) {
    const auto* found = std::ranges::lower_bound(table, name, {}, &Syscall::name);
    return found != table.end() && found->name == name ? found : nullptr;
}

}  // namespace cordon
