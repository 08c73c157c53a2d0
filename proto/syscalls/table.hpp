// System calls by name, for each supported architecture.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace cordon {

enum class Architecture : uint8_t { x86_64, aarch64 };

#if defined(__x86_64__)
inline constexpr Architecture native_architecture = Architecture::x86_64;
#elif defined(__aarch64__)
inline constexpr Architecture native_architecture = Architecture::aarch64;
#else
#error "cordon has syscall tables for x86_64 and aarch64 only"
#endif

struct Syscall {
    static constexpr int absent = -1;

    std::string_view name;
    int x86_64;
    int aarch64;

    int number(Architecture on) const { return on == Architecture::x86_64 ? x86_64 : aarch64; }
};

// Sorted by name.
std::span<const Syscall> all_syscalls();
const Syscall* find_syscall(std::string_view name);

}  // namespace cordon
