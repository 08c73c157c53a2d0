// macOS has one backend.
#include "orchestrator/backends/seatbelt/backend.hpp"
#include "orchestrator/backends/spares.hpp"

namespace cordon {

std::vector<BackendKind> backends_for(const PolicySpec& spec) {
    return {spec.backend == BackendKind::automatic ? BackendKind::seatbelt : spec.backend};
}

std::unique_ptr<Backend> make_backend(asio::io_context& loop, const PolicySpec& spec,
                                      const UserContext& caller) {
    if (spec.backend == BackendKind::seatbelt) return make_seatbelt_backend(loop, spec, caller);
    throw Unavailable("the ", name_of(backend_names, spec.backend), " backend needs Linux");
}

void keep_spares(asio::io_context& /*loop*/, std::chrono::seconds /*idle_limit*/) {}

}  // namespace cordon
