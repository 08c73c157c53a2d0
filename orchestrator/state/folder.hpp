// The folder that holds all that cordon stores. Every sandbox hides it.
#pragma once

#include <sys/stat.h>

#include <chrono>

#include "orchestrator/policy/spec/user_context.hpp"
#include "proto/base/fd.hpp"

namespace cordon {

// As the caller spells it; it need not exist.
Result<std::string> state_folder(const UserContext& caller);

// Makes it if need be, for the user alone.
Result<Fd> open_state_folder(const UserContext& caller);

// Refuses a link, and all else but a regular file of this user's with one name.
Result<Fd> open_own_file(int folder, const std::string& name, int flags, struct stat& status);

// An exclusive flock. `name` is for the message.
Status lock_until(int file, std::string_view name, std::chrono::steady_clock::time_point deadline);

}  // namespace cordon
