// Finding out whether some work would come out as it did before, without doing it again.
#pragma once

#include <functional>

#include "proto/base/result.hpp"

namespace cordon {

// Any thread may ask. It may block, and once it has said no, it always does.
using IsUnchanged = std::function<bool()>;

// Runs `work` on a thread whose every system call is stopped until what it is about to read is watched, so
// no read can be missed. Any other kind of call is an error, and so is a read that cannot be watched; then
// what `work` made must be dropped. It must not throw, nor depend on the clock, which needs no call.
Result<IsUnchanged> watch_reads(const std::function<void()>& work);

}  // namespace cordon
