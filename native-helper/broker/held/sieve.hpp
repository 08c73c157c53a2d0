// Finds what would become a protected name when a folder is renamed.
#pragma once

#include "native-helper/broker/core/gate.hpp"

namespace cordon::helper::broker {

// By their paths afterwards. Fails with EXDEV where they cannot be taken out, which makes mv copy the folder.
Result<std::vector<HeldName>, Reply> kept_back_from(const Request& request, const Change& arrival,
                                                    bool leaves_a_copy);

}  // namespace cordon::helper::broker
