// A private daemon: one that a program starts for itself, and that ends with it.
#pragma once

#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::daemon {

// A new path for its socket, in a folder that every sandbox hides.
std::string private_socket_path(const UserContext& self);

// Sends this process SIGTERM once its parent has exited or its stdin has ended.
void end_with_starter();

}  // namespace cordon::daemon
