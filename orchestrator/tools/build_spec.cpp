#include "orchestrator/tools/build_spec.hpp"

#include "orchestrator/tools/tool_policy.hpp"

namespace cordon {

PolicySpec build_spec(const PolicyOptions& options, const UserContext& caller, PolicyFiles& files) {
    if (options.tool) return tool_spec(options, caller);
    PolicySpec spec =
        options.source.empty() ? srt_defaults() : load_policy(options.source, options.format, caller, files);
    spec.takes_saved_rules = !options.is_named && options.source == PolicyOptions().source &&
                             options.format == Format::native && !caller.holds_token;
    add_flags(options, spec);
    return spec;
}

}  // namespace cordon
