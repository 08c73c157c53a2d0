#include "orchestrator/backends/preload/library.hpp"

namespace cordon {

// There is no broker here.
std::string_view restart_calls_library() {
    return {};
}

}  // namespace cordon
