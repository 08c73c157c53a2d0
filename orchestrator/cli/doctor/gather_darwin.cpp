#include "orchestrator/cli/doctor/gather.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::doctor {

// Seatbelt has no layers that could be tried apart.
void gather_from_system(Facts& facts, const Caller& caller) {
    facts.program = join_path(caller.program_folder, "cordon");
    facts.backends = {try_backend("seatbelt", facts.program, caller)};
}

}  // namespace cordon::doctor
