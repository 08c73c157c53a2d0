// Syscall names and `@group` names, as policies write them.
#pragma once

#include <vector>

#include "proto/result.hpp"
#include "proto/syscalls/table.hpp"

namespace cordon {

// The calls that one name stands for. A call that only another architecture has is no error.
Result<std::vector<const Syscall*>> syscalls_named(std::string_view name);

}  // namespace cordon
