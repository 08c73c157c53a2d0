// A renamed folder takes along names that the gate has not judged one by one.
#pragma once

#include "native-helper/broker/core/context.hpp"

namespace cordon::helper::broker {

// `ruling` is that on its new name.
Check check_moved_folder(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                         const Ruling& ruling);

}  // namespace cordon::helper::broker
