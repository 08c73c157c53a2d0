// Takes the place of what macOS provides, in the tests' own builds of the programs.
#include <cstdlib>

#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/backends/seatbelt/system.hpp"
#include "orchestrator/policy/spec/user_context.hpp"

namespace cordon::seatbelt {

SystemPrograms system_programs() {
    const std::string folder = UserContext::of_this_process().home + "/../system";
    return {folder + "/sandbox-exec", folder + "/log"};
}

bool is_confined() {
    return std::getenv("UNDER_STAND_IN") != nullptr;
}

}  // namespace cordon::seatbelt
