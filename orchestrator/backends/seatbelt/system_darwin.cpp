#include "orchestrator/backends/seatbelt/system.hpp"

namespace cordon::seatbelt {

SystemPrograms system_programs() {
    return {"/usr/bin/sandbox-exec", "/usr/bin/log"};
}

}  // namespace cordon::seatbelt
