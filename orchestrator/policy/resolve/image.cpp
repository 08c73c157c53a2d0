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

ImageRules image_rules(const PolicySpec& spec, const UserContext& caller,
                       std::vector<std::string> system_folders) {
    ImageRules image{spec.image, std::move(system_folders)};
    for (const WrittenRule& rule : spec.deny) {
        const ExpandedPath path = expand_path(rule, caller);
        if (is_from_preset(rule) || !hides(rule.access) || is_kernel_path(path.base)) continue;
        image.hidden.push_back({path.literal, {}});
        if (!path.pattern.empty()) image.hidden.push_back({path.base, path.pattern});
    }
    for (const char* name : host_variables) {
        if (!contains(spec.environment.inherit, name) && !spec.environment.set.contains(name)) {
            image.host_variables.insert(name);
        }
    }
    return image;
}

}  // namespace cordon
