// Has the recorder save what a call's changes would destroy.
#pragma once

#include "native-helper/broker/core/gate.hpp"

namespace cordon::helper::broker {

// `order` is the engine's part in them, if it has one. Fails with the call's answer if they must not be made.
// Otherwise says whether what they make may count as known.
Result<bool, Reply> record_changes(const Request& request, std::span<const Change> changes,
                                   const holding::Order* order);

// After the engine has made them.
void note_arrivals(Context& context, std::span<const Change> changes);
// Straight after the change was made, with `reply` as its result, and before any other can be. It needs no
// turn.
FileStatus what_was_made(const Change& change, const Reply& reply);

inline constexpr std::string_view cannot_be_undone = "it could not be saved for undo";

}  // namespace cordon::helper::broker
