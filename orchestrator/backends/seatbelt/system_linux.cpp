#include "orchestrator/backends/seatbelt/system.hpp"

namespace cordon::seatbelt {

SystemPrograms system_programs() {
    return {};
}

}  // namespace cordon::seatbelt
