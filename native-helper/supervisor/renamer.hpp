// On Landlock ABI 1 every rename or link across folders fails with EXDEV, which breaks git mv, cargo
// and npm. The reaper, which is inside the same mounts but not under Landlock, makes those calls for
// the command. The mounts alone decide them, as they already decide every denial.
#pragma once

#include "native-helper/seccomp/program.hpp"
#include "proto/fd.hpp"

namespace cordon::helper {

// For the command, before it is confined: hands those calls to the returned listener.
Result<Fd> divert_renames();

// For the reaper, when the listener is readable. `proc` is the /proc folder.
void serve_rename(int listener, int proc);

}  // namespace cordon::helper
