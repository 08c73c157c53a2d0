// Syscall names and `@group` names, as policies write them.
#pragma once

#include <vector>

#include "proto/base/result.hpp"
#include "proto/syscalls/table.hpp"

namespace cordon {

// A call that only another architecture has is no error.
Status check_syscall_name(std::string_view name);

// Appends the calls that one name stands for.
Status add_syscalls_named(std::string_view name, std::vector<const Syscall*>& calls);

}  // namespace cordon
