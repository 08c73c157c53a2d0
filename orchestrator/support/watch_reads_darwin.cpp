#include "orchestrator/support/watch_reads.hpp"

namespace cordon {

Result<IsUnchanged> watch_reads(const std::function<void()>& /*work*/) {
    return error("macOS cannot stop a thread at its system calls");
}

}  // namespace cordon
