#include "orchestrator/policy/resolve/special_paths.hpp"

#include "orchestrator/policy/policy.hpp"
#include "orchestrator/policy/resolve/walk.hpp"
#include "orchestrator/support/failure.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

// "dev" and "null" for /dev//null/.
std::vector<std::string_view> names_in(std::string_view path) {
    std::vector<std::string_view> names = split(path, '/');
    std::erase(names, ".");
    return names;
}

}  // namespace

bool names_other_device(std::string_view path) {
    constexpr std::array<std::string_view, 6> provided{"pts", "ptmx", "fd", "stdin", "stdout", "stderr"};
    const std::vector<std::string_view> names = names_in(path);
    return is_kernel_path(path) && names[0] == "dev" && names.size() > 1 && !contains(provided, names[1]) &&
           !contains(standard_devices, concat("/dev/", names[1]));
}

bool can_mask_kernel_path(std::string_view path) {
    const std::vector<std::string_view> names = names_in(path);
    if (names[0] == "dev") return names_other_device(path);
    return names.size() == 1 || (!contains(std::array{"self", "thread-self", "net", "mounts"}, names[1]) &&
                                 names[1].find_first_of("0123456789*?[") != 0);
}

void check_kernel_path_denial(const ExpandedPath& path, const WrittenRule& rule) {
    if (!is_kernel_path(path.base) || (path.pattern.empty() && can_mask_kernel_path(path.literal))) return;
    throw Failure(rule.origin, ": cannot deny ", quote(rule.path),
                  ": the sandbox has a /proc and a /dev of its own, ",
                  "with only its own processes and harmless devices; remove the rule");
}

std::vector<PathRule> resolve_devices(std::span<const WrittenRule> devices, const UserContext& caller,
                                      const PathRules& rules) {
    std::vector<PathRule> resolved;
    for (const WrittenRule& device : devices) {
        const ExpandedPath expanded = expand_path(device, caller);
        if (!is_kernel_path(expanded.literal) || names_in(expanded.literal).size() < 2 ||
            names_in(expanded.literal)[0] != "dev") {
            throw Failure(device.origin, ": ", quote(device.path), " is not a device; name one beneath /dev");
        }
        std::vector<std::string> paths{expanded.literal};
        if (!expanded.pattern.empty()) {
            const std::array glob{Glob{locate(expanded.base).path, expanded.pattern}};
            for (GlobMatch& match : walk(glob, {})) paths.push_back(std::move(match.path));
        }
        for (const std::string& path : paths) {
            const Location at = locate(path);
            const Decision decision = rules.decide(at.path);
            if (at.kind == FileKind::missing || !names_other_device(at.path) ||
                decision.hidden_by != nullptr) {
                continue;
            }
            resolved.push_back(
                {at.path, decision.write_denied_by != nullptr ? Access::read : device.access, device.origin});
        }
    }
    return resolved;
}

}  // namespace cordon
