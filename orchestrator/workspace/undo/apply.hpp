// Does the work that a plan has given a step's entries, in two halves. Each half can be repeated from any
// point, and the other half with the same side reverses it.
#pragma once

#include "orchestrator/workspace/undo/store.hpp"

namespace cordon::undo {

// Called for each entry.
using Tick = std::function<void()>;

enum class Checking : uint8_t { fails_on_a_change, takes_what_is_there };

// Takes `side` out of the tree, and puts its files in their slots. `folder` is the step's.
Status clear(const Step& step, int folder, Side side, Checking checking, const Tick& tick);
// Puts `side` into the tree, where `clear` has made room.
Status fill(const Step& step, int folder, Side side, const Tick& tick);

}  // namespace cordon::undo
