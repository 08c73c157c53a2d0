#include "proto/base/kernel.hpp"

namespace cordon {

int usable_landlock_abi(int /*cap*/) {
    return 0;
}

bool restarts_brokered_calls() {
    return false;
}

std::string obstacle_to_broker() {
    return "this is not Linux";
}

}  // namespace cordon
