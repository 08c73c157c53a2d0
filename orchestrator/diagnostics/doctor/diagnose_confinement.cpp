// Why Landlock, seccomp or the broker cannot be had.
#include <cerrno>

#include "orchestrator/diagnostics/doctor/diagnose.hpp"
#include "proto/base/text.hpp"

namespace cordon::doctor {
namespace {

Finding check_landlock(const LinuxFacts& facts) {
    const Surroundings& here = facts.surroundings;
    if (facts.landlock.worked) {
        if (facts.landlock_abi > 1) return {"landlock", Verdict::ok, concat("ABI ", facts.landlock_abi)};
        return {"landlock", Verdict::warning, "ABI 1",
                "it breaks renames across folders, which the landlock backend needs",
                "use Linux 5.19 or later"};
    }
    Finding finding{"landlock", Verdict::failed, facts.landlock.text};
    if (was_filtered(facts.landlock, here)) {
        finding = blame_filter(finding,
                               "landlock_create_ruleset, landlock_add_rule and landlock_restrict_self", here);
        if (facts.landlock.error == ENOSYS)
            finding.cause += concat(", or Linux ", here.release, " has no Landlock");
    } else if (facts.landlock.error == EOPNOTSUPP) {
        finding.cause = "the kernel has Landlock, but was booted without it";
        // lsm= replaces the whole list, so the modules in use must be named again.
        finding.fix =
            here.security_modules.empty()
                ? "add landlock to the modules in /sys/kernel/security/lsm, and boot with that list as lsm="
                : concat("boot with lsm=landlock,", here.security_modules);
    } else if (facts.landlock.error == E2BIG) {
        finding.cause = "cordon is already inside as many Landlock domains as the kernel allows";
        finding.fix = "start cordon outside some of those sandboxes";
    } else {
        finding.cause = concat("Linux ", here.release, " has no working Landlock");
        finding.fix = "use Linux 5.19 or later, built with CONFIG_SECURITY_LANDLOCK";
    }
    return finding;
}

Finding check_seccomp(const LinuxFacts& facts) {
    if (facts.seccomp.worked) return {"seccomp", Verdict::ok, "a filter holds"};
    const Finding finding{"seccomp", Verdict::failed, facts.seccomp.text,
                          "this kernel has no seccomp filters",
                          "use one that was built with CONFIG_SECCOMP_FILTER"};
    return was_filtered(facts.seccomp, facts.surroundings)
               ? blame_filter(finding, "prctl and seccomp", facts.surroundings)
               : finding;
}

Finding check_notification(const LinuxFacts& facts) {
    const Attempt& attempt = facts.notification;
    if (attempt.worked) return {"seccomp notification", Verdict::ok, "a call was received and answered"};
    Finding finding{"seccomp notification", Verdict::failed, attempt.text};
    if (was_filtered(attempt, facts.surroundings)) {
        return blame_filter(finding, "seccomp with a listener, and its ioctls", facts.surroundings);
    }
    if (attempt.error != EBUSY) {
        finding.cause = concat("Linux ", facts.surroundings.release, " lacks it, or a part of it");
        finding.fix = "use Linux 5.12 or later";
    } else if (ascii_lower(facts.surroundings.release).find("microsoft") != std::string::npos) {
        finding.cause = "a process can have one listener, and WSL's mirrored networking has taken it";
        finding.fix = "set networkingMode=nat in .wslconfig, and run `wsl --shutdown`";
    } else {
        finding.cause =
            "a process can have one listener, and a sandbox or container around cordon has taken it";
        finding.fix = "start cordon outside it, or turn off its interception of system calls";
    }
    return finding;
}

Finding check_calls(const LinuxFacts& facts) {
    const Surroundings& here = facts.surroundings;
    // Root's own attempt would work, but a broker has no capabilities.
    if (const long scope = here.ptrace_scope.value_or(0); scope >= 2) {
        return {"broker's calls", Verdict::failed, "a command's memory cannot be read",
                concat("kernel.yama.ptrace_scope is ", scope),
                scope == 2 ? "run `sudo sysctl -w kernel.yama.ptrace_scope=1`, and keep that in /etc/sysctl.d"
                           : "set it to 1 in /etc/sysctl.d, and reboot: 3 cannot be lowered"};
    }
    std::vector<std::string> working;
    std::vector<std::string> spared;
    std::vector<std::string> refused;
    const NeededCall* first = nullptr;
    for (const NeededCall& call : facts.calls) {
        (call.attempt.worked ? working : call.has_way_round ? spared : refused).push_back(call.name);
        if (first == nullptr && !refused.empty()) first = &call;
    }
    if (first == nullptr) {
        const std::string rest = spared.empty() ? "" : concat("; it does without ", join(spared, ", "));
        return {"broker's calls", Verdict::ok, join(working, ", ") + rest};
    }
    const std::string names = join(refused, ", ");
    Finding finding{"broker's calls", Verdict::failed,
                    concat("refused: ", names, " (", first->attempt.text, ")")};
    if (was_filtered(first->attempt, here)) return blame_filter(finding, names, here);
    if (first->attempt.error == ENOSYS) {
        finding.cause = concat("Linux ", here.release, " lacks ", names);
        finding.fix = "use Linux 5.12 or later, built with CONFIG_CROSS_MEMORY_ATTACH";
    } else {
        finding.cause = "a security module refuses it";
        finding.fix = "allow what `sudo dmesg` shows as denied";
    }
    return finding;
}

}  // namespace

std::vector<Finding> diagnose_confinement(const LinuxFacts& facts) {
    return {check_landlock(facts), check_seccomp(facts), check_notification(facts), check_calls(facts)};
}

}  // namespace cordon::doctor
