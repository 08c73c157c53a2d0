// The gate's work for changes that touch a held name. Such a change is made in the name's copy, through its
// mount, or else by the engine. It is never made on a handle of the host's.
#pragma once

#include "native-helper/broker/core/gate.hpp"

namespace cordon::helper::broker {

// `names` has, for each change, the held name that it lies in, or an empty one. Gives the order for the
// engine, or nothing if the broker can make the changes through the handles that it has. Unless it
// `is_certain` to be held, nothing is mounted for it yet.
Result<std::optional<holding::Order>, Reply> plan_held_changes(const Request& request,
                                                               std::span<const Change> changes,
                                                               std::span<const HeldName> names,
                                                               bool is_certain);

// Mounts the name's copy, and has the call tried again.
Reply hold_and_retry(const Request& request, const HeldName& name);

}  // namespace cordon::helper::broker
