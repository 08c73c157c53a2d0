// The capability layer.
#pragma once

#include "proto/base/result.hpp"

namespace cordon::helper {

// Empties the ambient, inheritable, permitted and effective sets, and the bounding set where the
// kernel permits. Succeeds only if they then read back as empty.
Status drop_capabilities();

}  // namespace cordon::helper
