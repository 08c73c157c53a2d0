// A working folder or descriptor from before a mount still names the host's folder. This leads a path that
// starts from one to where it leads now.
#pragma once

#include "native-helper/broker/core/request.hpp"

namespace cordon::helper::broker {

Result<ResolvedPath> through_held_mounts(const Request& request, const Operand& operand, LastName last,
                                         Result<ResolvedPath> place);

}  // namespace cordon::helper::broker
