// Asks the user's own npm for its registry. npm runs unconfined, so nothing that a command could have written
// may reach it.
#pragma once

#include "orchestrator/policy/resolve/suspect_places.hpp"

namespace cordon {

// A URL without its login or path. The answer is kept in the state folder until npm or its settings change.
Result<std::string> npm_registry(const UserContext& user, const SuspectPlaces& suspect);

}  // namespace cordon
