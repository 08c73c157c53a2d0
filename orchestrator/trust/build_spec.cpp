#include "orchestrator/trust/build_spec.hpp"

#include "orchestrator/support/failure.hpp"

namespace cordon {

PolicySpec build_spec(const PolicyOptions& options, const Caller& caller, PolicyFiles& files) {
    if (options.tool) throw Failure("there is no tool ", quote(*options.tool));
    PolicySpec spec =
        options.source.empty() ? srt_defaults() : load_policy(options.source, options.format, caller, files);
    add_flags(options, spec);
    return spec;
}

}  // namespace cordon
