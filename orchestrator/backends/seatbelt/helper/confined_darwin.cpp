#include <unistd.h>

#include "orchestrator/backends/seatbelt/helper/stages.hpp"
#include "orchestrator/support/sandbox_check_darwin.hpp"

namespace cordon::seatbelt {

bool is_confined() {
    return ::sandbox_check(::getpid(), nullptr, 0) == 1;
}

}  // namespace cordon::seatbelt
