// The kinds of access that a path rule names.
#pragma once

#include <array>
#include <cstdint>

#include "proto/json/field.hpp"

namespace cordon {

enum class Access : uint8_t { read, write, readwrite, execute, readwriteexecute };

inline constexpr std::array<Named<Access>, 5> access_names{{
    {"read", Access::read},
    {"write", Access::write},
    {"readwrite", Access::readwrite},
    {"execute", Access::execute},
    {"readwriteexecute", Access::readwriteexecute},
}};

// As an allowance it grants writing; as a denial it forbids writing, whatever else is allowed.
constexpr bool names_writing(Access access) {
    return access != Access::read && access != Access::execute;
}

constexpr bool names_executing(Access access) {
    return access == Access::execute || access == Access::readwriteexecute;
}

// As a denial.
constexpr bool hides(Access access) {
    return access != Access::write;
}

}  // namespace cordon
