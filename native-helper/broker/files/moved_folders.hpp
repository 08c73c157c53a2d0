// A renamed folder takes along names that the gate has not judged one by one.
#pragma once

#include "native-helper/broker/core/context.hpp"

namespace cordon::helper::broker {

// `ruling` is that on its new name.
Check check_moved_folder(Context& context, const ResolvedPath& from, const ResolvedPath& to,
                         const Ruling& ruling);

// For each folder of a search, which takes as long as it must. It is undecided while the reaper has an order
// to see to, such as to end the run; the call is then tried again.
Check give_way_to_orders(const Context& context);

}  // namespace cordon::helper::broker
