#include <linux/capability.h>
#include <sys/prctl.h>
#include <sys/utsname.h>

#include <cstdlib>

#include "orchestrator/diagnostics/doctor/probes_linux.hpp"
#include "orchestrator/policy/resolve/files.hpp"
#include "orchestrator/policy/resolve/mount_table.hpp"
#include "proto/rules/paths.hpp"

namespace cordon::doctor {
namespace {

std::string text_of(const std::string& path) {
    return std::string(trim(read_small_file(path).value_or("")));
}

std::optional<long> sysctl(std::string_view name) {
    const std::string text = text_of(concat("/proc/sys/", name));
    return text.empty() ? std::nullopt : std::optional(std::strtol(text.c_str(), nullptr, 10));
}

bool has_capability(unsigned number) {
    constexpr std::string_view key = "\nCapEff:";
    const std::string status = text_of("/proc/self/status");
    const size_t at = status.find(key);
    return at != std::string::npos &&
           (std::strtoull(&status[at + key.size()], nullptr, 16) >> number & 1U) != 0;
}

std::vector<std::string> proc_masks() {
    std::vector<std::string> masks;
    for (const std::string& point : MountTable(text_of("/proc/self/mountinfo")).points()) {
        // The kernel keeps these two folders empty, so a mount there hides nothing.
        if (!point.starts_with("/proc/") || point == "/proc/sys/fs/binfmt_misc" || point == "/proc/fs/nfsd")
            continue;
        if (!contains(masks, point)) masks.emplace_back(point);
    }
    return masks;
}

}  // namespace

Surroundings read_surroundings() {
    utsname system{};
    ::uname(&system);
    const std::string user_map = text_of("/proc/self/uid_map");
    return {
        .release = system.release,
        .is_root = ::geteuid() == 0,
        .can_map_root = has_capability(CAP_SETFCAP),
        .in_container = exists("/.dockerenv") || exists("/run/.containerenv") ||
                        std::getenv("KUBERNETES_SERVICE_HOST") != nullptr,
        .in_user_namespace = !user_map.empty() && !user_map.ends_with(" 4294967295"),
        .has_seccomp_filter = ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) > 0,
        .has_proc = exists("/proc/self/exe"),
        .proc_masks = proc_masks(),
        .security_modules = text_of("/sys/kernel/security/lsm"),
        .apparmor_label = text_of("/proc/self/attr/apparmor/current"),
        .apparmor_restricts_userns = sysctl("kernel/apparmor_restrict_unprivileged_userns"),
        .max_user_namespaces = sysctl("user/max_user_namespaces"),
        .unprivileged_userns_clone = sysctl("kernel/unprivileged_userns_clone"),
        .ptrace_scope = sysctl("kernel/yama/ptrace_scope"),
    };
}

std::vector<std::string> read_offered_controllers() {
    std::string offered;
    const std::string memberships = text_of("/proc/self/cgroup");
    for (const std::string_view line : split(memberships, '\n')) {
        if (line.starts_with("0::/"))
            offered = text_of(concat("/sys/fs/cgroup", line.substr(3), "/cgroup.controllers"));
    }
    std::vector<std::string> useful{"memory", "pids", "cpu"};
    std::erase_if(useful, [&](const std::string& name) { return !contains(split(offered, ' '), name); });
    return useful;
}

}  // namespace cordon::doctor
