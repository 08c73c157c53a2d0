#include "orchestrator/policy/spec/usual_limits.hpp"

#include <unistd.h>

#include <algorithm>

namespace cordon {

const UsualLimits& usual_limits() {
    static const UsualLimits limits = [] {
        constexpr uint64_t memory_of_a_process = uint64_t{4} << 20U;
        // The most is half of the 32,768 process numbers that some machines have.
        constexpr uint64_t fewest_processes = 2048;
        constexpr uint64_t most_processes = 16384;
        const auto memory = static_cast<uint64_t>(::sysconf(_SC_PHYS_PAGES) * ::sysconf(_SC_PAGESIZE));
        return UsualLimits{memory / 4, memory / 8,
                           std::clamp(memory / memory_of_a_process, fewest_processes, most_processes)};
    }();
    return limits;
}

}  // namespace cordon
