#include "orchestrator/backends/bwrap/backend.hpp"

namespace cordon {

std::unique_ptr<Backend> choose_backend(asio::io_context& loop, const PolicySpec& spec,
                                        const Caller& caller) {
    if (spec.required_namespaces.contains("net") && spec.network.mode == NetworkMode::unrestricted) {
        throw Failure(
            R"("namespaces.net" is required, but an unrestricted network is the host's own; drop one)");
    }
    return make_bwrap_backend(loop, spec, caller);
}

}  // namespace cordon
