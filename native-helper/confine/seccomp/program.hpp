// From a verdict for each syscall number to classic BPF. Pure, so that tests can run the result.
#pragma once

#include <linux/filter.h>

#include <cstdint>
#include <vector>

#include "proto/syscalls/table.hpp"

namespace cordon::helper::seccomp {

// A SECCOMP_RET_ value.
using Action = uint32_t;

// `(word & mask) == value`, or its opposite, on one half of an argument. The kernel ignores the high
// half of an int argument, so a test on one must too.
struct Test {
    uint8_t argument = 0;
    uint32_t value = 0;
    uint32_t mask = UINT32_MAX;
    bool equal = true;
    bool high_half = false;

    bool operator==(const Test&) const = default;
};

inline Test is(uint8_t argument, uint32_t value, uint32_t mask = UINT32_MAX) {
    return {argument, value, mask, true, false};
}

inline Test is_not(uint8_t argument, uint32_t value, uint32_t mask = UINT32_MAX) {
    return {argument, value, mask, false, false};
}

inline Test has_any(uint8_t argument, uint32_t bits) {
    return is_not(argument, 0, bits);
}

struct Case {
    std::vector<Test> all_of;
    Action action = 0;

    bool operator==(const Case&) const = default;
};

// The first case that holds decides.
struct Verdict {
    std::vector<Case> cases;
    Action otherwise = 0;

    bool operator==(const Verdict&) const = default;
};

using Program = std::vector<sock_filter>;

// The last verdict also stands for every higher number. Other architectures and x32 are killed.
Program compile(const std::vector<Verdict>& by_number, Architecture architecture);

}  // namespace cordon::helper::seccomp
