#pragma once

#include <sys/types.h>

// In libSystem, but in no public header. Without an operation: 1 if the process is under a profile, 0 if not.
extern "C" int sandbox_check(pid_t pid, const char* operation, int filter, ...);
