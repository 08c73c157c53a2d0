#include "orchestrator/backends/bwrap/backend.hpp"
#include "orchestrator/backends/landlock/backend.hpp"
#include "orchestrator/backends/podman/backend.hpp"
#include "orchestrator/backends/seatbelt/backend.hpp"

namespace cordon {

std::vector<BackendKind> backends_for(const PolicySpec& spec) {
    if (spec.required_namespaces.contains("net") && spec.network.mode == NetworkMode::unrestricted) {
        throw Failure(
            R"("namespaces.net" is required, but an unrestricted network is the host's own; drop one)");
    }
    if (spec.backend != BackendKind::automatic) return {spec.backend};
    return {BackendKind::bwrap, BackendKind::landlock};
}

std::unique_ptr<Backend> make_backend(asio::io_context& loop, const PolicySpec& spec,
                                      const UserContext& caller) {
    switch (spec.backend) {
    case BackendKind::landlock: return make_landlock_backend(loop, spec, caller);
    case BackendKind::podman: return make_podman_backend(loop, spec, caller);
    case BackendKind::seatbelt: return make_seatbelt_backend(loop, spec, caller);
    default: return make_bwrap_backend(loop, spec, caller);
    }
}

}  // namespace cordon
