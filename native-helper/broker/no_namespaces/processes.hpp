// Which processes are the sandbox's, where no pid namespace hides the others.
#pragma once

#include "native-helper/broker/core/request.hpp"

namespace cordon::helper::broker {

enum class Standing : uint8_t { inside, outside, absent };

// Of a process or a thread. Everything that descends from the supervisor is inside: it adopts all orphans.
Standing standing_of(const Request& request, pid_t pid);
// A group lies within one session, and no session is partly inside.
Standing standing_of_group(const Request& request, pid_t group);

// The number in /proc/NUMBER/..., or else 0.
pid_t process_named_by(std::string_view path);

}  // namespace cordon::helper::broker
