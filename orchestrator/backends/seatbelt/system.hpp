#pragma once

#include <string>

namespace cordon::seatbelt {

struct SystemPrograms {
    std::string sandbox_exec;
    std::string log;
};

// Fixed when cordon is linked, so that no setting can put a stand-in in their place. Empty but on macOS.
SystemPrograms system_programs();

}  // namespace cordon::seatbelt
