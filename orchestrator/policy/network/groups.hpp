// Names such as @pypi, which stand for an ecosystem's hosts and the user's own mirrors of them.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

// Replaces the groups of `network` by their hosts. Nothing that `spec` lets a command write is believed or
// run. A token's holder gets only the public hosts. Throws if a group's hosts cannot be told.
NetworkPolicy with_groups_expanded(NetworkPolicy network, const PolicySpec& spec, const UserContext& caller);

}  // namespace cordon
