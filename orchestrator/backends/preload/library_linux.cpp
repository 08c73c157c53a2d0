#include <array>

#include "orchestrator/backends/preload/library.hpp"

namespace cordon {

std::string_view restart_calls_library() {
    static constexpr auto bytes = std::to_array<unsigned char>({
#include "orchestrator/backends/preload/restart_calls.inc"
    });
    return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace cordon
