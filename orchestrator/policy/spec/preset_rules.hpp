// Which of a policy's rules the user did not write.
#pragma once

#include "orchestrator/policy/spec/spec.hpp"

namespace cordon {

inline bool is_from_preset(const WrittenRule& rule) {
    return rule.origin.is(Origin::preset);
}

inline bool is_system_folder(const WrittenRule& rule) {
    return is_from_preset(rule) && rule.path.starts_with('/');
}

}  // namespace cordon
