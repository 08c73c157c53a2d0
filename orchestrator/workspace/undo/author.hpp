#pragma once

#include "orchestrator/support/random.hpp"

namespace cordon::undo {

// Stands in each step of this process's runs. Numbers cannot tell those from others', as runs overlap.
inline const std::string& this_author() {
    static const std::string author = random_hex(16);
    return author;
}

}  // namespace cordon::undo
