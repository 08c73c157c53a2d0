#include "orchestrator/policy/resolve/image.hpp"

#include "orchestrator/policy/resolve/expand.hpp"
#include "orchestrator/policy/spec/preset_rules.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// They name the host's programs and libraries, or the host itself.
constexpr std::array host_variables{"PATH",       "LD_LIBRARY_PATH", "LD_PRELOAD",  "SHELL",
                                    "HOSTNAME",   "JAVA_HOME",       "GOROOT",      "RUSTUP_HOME",
                                    "PYENV_ROOT", "PYTHONHOME",      "VIRTUAL_ENV", "CONDA_PREFIX"};

}  // namespace

void describe_image(const PolicySpec& spec, const UserContext& caller, Policy& policy) {
    for (const WrittenRule& rule : spec.deny) {
        const ExpandedPath path = expand_path(rule, caller);
        if (is_from_preset(rule) || !hides(rule.access) || is_kernel_path(path.base)) continue;
        policy.image.hidden.push_back({path.literal, {}});
        if (!path.pattern.empty()) policy.image.hidden.push_back({path.base, path.pattern});
    }
    for (const char* name : host_variables) {
        if (!contains(spec.environment.inherit, name) && !spec.environment.set.contains(name)) {
            policy.image.host_variables.insert(name);
        }
    }
    // Or the broker would report each read of the image.
    std::vector<PathRule> readable = policy.rules.allow();
    readable.push_back({"/", Access::read, "the image"});
    policy.broker.rules = PathRules(std::move(readable), policy.rules.deny());
}

}  // namespace cordon
