// Why bwrap cannot have its namespaces, its /proc or its mounts.
#include <cctype>
#include <cerrno>

#include "orchestrator/diagnostics/doctor/diagnose.hpp"
#include "orchestrator/support/shell_word.hpp"
#include "proto/base/text.hpp"

namespace cordon::doctor {
namespace {

constexpr const char* namespaces = "user namespaces";
constexpr const char* mount_proc = "run `sudo mount -t proc proc /proc`";

std::string set_sysctl(std::string_view assignment) {
    return concat("run `sudo sysctl -w ", assignment, "`, and keep that in /etc/sysctl.d");
}

Finding check_bwrap(const BwrapFacts& bwrap) {
    if (!bwrap.found.worked) {
        return {"bwrap", Verdict::failed, bwrap.found.text, "there is no bwrap on PATH that starts",
                "install the bubblewrap package"};
    }
    const std::string which = concat(bwrap.path, ", ", bwrap.version);
    if (bwrap.missing_flags.empty()) return {"bwrap", Verdict::ok, which};
    return {"bwrap", Verdict::failed, concat(which, ", lacks ", join(bwrap.missing_flags, ", ")),
            "it is too old", "put bubblewrap 0.5 or later first on PATH"};
}

// Nothing unless AppArmor may be what refused.
std::optional<Finding> blame_apparmor(Finding finding, const Surroundings& here, const std::string& program) {
    if (here.apparmor_label.ends_with("(enforce)")) {
        finding.cause = concat("the AppArmor profile ", here.apparmor_label, " confines cordon");
        finding.fix = here.in_container
                          ? "start the container with a copy of that profile that allows userns, "
                            "mount and pivot_root (--security-opt apparmor=NAME)"
                          : "allow userns, mount and pivot_root in that profile";
        return finding;
    }
    if (here.apparmor_restricts_userns != 1) return std::nullopt;
    finding.cause = "AppArmor restricts user namespaces (kernel.apparmor_restrict_unprivileged_userns is 1)";
    finding.fix = here.in_container
                      ? "on the host, load an AppArmor profile that allows userns, and start the container "
                        "with it (--security-opt apparmor=NAME)"
                      : concat("exempt cordon alone: `", shell_word(program),
                               " doctor --apparmor-profile | sudo tee /etc/apparmor.d/cordon && "
                               "sudo apparmor_parser -r /etc/apparmor.d/cordon`");
    return finding;
}

Finding blame_count(Finding finding, const std::string& kind, const Surroundings& here) {
    const std::string sysctl = concat("user.max_", kind, "_namespaces");
    const bool is_off = kind == "user" && here.max_user_namespaces == 0;
    // Each enclosing namespace has a limit of its own, which cannot be seen from in here.
    if (here.in_user_namespace) {
        finding.cause = concat("cordon is inside a user namespace that allows no more (", sysctl,
                               "), as under bwrap --disable-userns or in a Flatpak");
        finding.fix = "start cordon outside that sandbox, or have it allow nested namespaces";
    } else {
        finding.cause = concat(sysctl, is_off ? " is 0" : " is 0, or used up");
        finding.fix = concat(here.in_container ? "on the host, " : "", set_sysctl(sysctl + "=16384"));
    }
    return finding;
}

Finding explain_making(const Attempt& attempt, const std::string& kind, const Surroundings& here,
                       const std::string& program) {
    Finding finding{namespaces, Verdict::failed, attempt.text};
    if (attempt.error == ENOSPC || attempt.error == EUSERS) return blame_count(finding, kind, here);
    if (attempt.error == EINVAL) {
        finding.cause = concat("this kernel was built without ", kind, " namespaces");
        finding.fix = "use a kernel that has them";
        return finding;
    }
    if (attempt.error == EPERM && here.unprivileged_userns_clone == 0 && !here.is_root) {
        finding.cause = "kernel.unprivileged_userns_clone is 0";
        finding.fix = concat(here.in_container ? "on the host, " : "",
                             set_sysctl("kernel.unprivileged_userns_clone=1"));
        return finding;
    }
    if (was_filtered(attempt, here)) {
        return blame_filter(finding, "clone and unshare with CLONE_NEW flags", here);
    }
    // A security module answers EACCES here.
    if (attempt.error == EACCES) {
        if (const auto blamed = blame_apparmor(finding, here, program)) return *blamed;
    }
    finding.cause = "a chroot, or a security module such as SELinux, refuses them";
    finding.fix = "start cordon outside the chroot, or allow what `sudo dmesg` shows as denied";
    return finding;
}

// The namespace was made, but the capabilities in it are of no use.
Finding explain_using(Finding finding, const Attempt& attempt, const std::string& calls,
                      const Surroundings& here, const std::string& program) {
    if (attempt.error == EPERM || attempt.error == EACCES) {
        if (const auto blamed = blame_apparmor(finding, here, program)) return *blamed;
    }
    if (was_filtered(attempt, here)) return blame_filter(finding, calls, here);
    if (attempt.error == ENOSYS) {
        finding.cause = concat("Linux ", here.release, " lacks the call");
        finding.fix = "use Linux 5.12 or later";
    } else {
        finding.cause = "a security module, or a sandbox around cordon, refuses it";
        finding.fix = "start cordon outside that sandbox, or allow what `sudo dmesg` shows as denied";
    }
    return finding;
}

Finding check_namespaces(const LinuxFacts& facts, const std::string& program) {
    const Surroundings& here = facts.surroundings;
    const std::optional<Attempt>& by_bwrap = facts.bwrap.namespaces;
    // bwrap may have an AppArmor profile that cordon lacks, and is the one that must make them.
    if (by_bwrap && by_bwrap->worked) return {namespaces, Verdict::ok, "user, mount, pid, net, ipc and uts"};
    if (!facts.make_user_namespace.worked)
        return explain_making(facts.make_user_namespace, "user", here, program);
    for (const auto& [kind, attempt] : facts.other_namespaces) {
        if (attempt.error == ENOSPC || attempt.error == EINVAL)
            return explain_making(attempt, kind, here, program);
    }
    if (const std::optional<Attempt>& used = facts.use_user_namespace; used && !used->worked) {
        if (!here.has_proc) {
            return {namespaces, Verdict::failed, used->text, "users are mapped into one through /proc",
                    mount_proc};
        }
        if (here.is_root && !here.can_map_root && used->error == EPERM) {
            return {namespaces, Verdict::failed, used->text,
                    "root cannot be mapped into one without CAP_SETFCAP",
                    "run cordon as an ordinary user, or keep that capability"};
        }
        return explain_using({namespaces, Verdict::failed, used->text}, *used, "unshare and mount", here,
                             program);
    }
    if (!by_bwrap) return {namespaces, Verdict::ok, "can be made, though bwrap could not be asked to"};
    Finding finding{namespaces, Verdict::failed, by_bwrap->text,
                    "cordon can make them and bwrap cannot, so a rule for that program is in the way",
                    "allow what `sudo dmesg` shows as denied to bwrap"};
    return here.has_seccomp_filter ? blame_filter(finding, "clone, mount, umount2 or pivot_root", here)
                                   : finding;
}

Finding check_proc(const LinuxFacts& facts) {
    const Surroundings& here = facts.surroundings;
    const std::optional<Attempt>& fresh = facts.bwrap.fresh_proc;
    if (!here.has_proc) {
        return {"/proc", Verdict::failed, "not mounted",
                "cordon finds itself, and its commands' files, through it", mount_proc};
    }
    if (!fresh)
        return {"/proc", Verdict::note, "a fresh one was not tried, as that needs bwrap's namespaces"};
    if (fresh->worked) return {"/proc", Verdict::ok, "a fresh one can be mounted"};
    if (here.proc_masks.empty()) {
        return {"/proc", Verdict::warning, fresh->text, "a security module refuses to mount a fresh one",
                "allow what `sudo dmesg` shows as denied"};
    }
    return {"/proc", Verdict::warning, fresh->text,
            concat("the kernel mounts no fresh one while parts of this one are masked: ",
                   join(here.proc_masks, ", ")),
            here.in_container ? "start the container with --security-opt systempaths=unconfined (Docker), "
                                "--security-opt 'unmask=/proc/*' (podman) or procMount: Unmasked (Kubernetes)"
                              : "unmount those, or drop ProtectKernelTunables, ProtectKernelLogs and "
                                "ProtectHostname from the unit that starts cordon"};
}

Finding check_mounts(const LinuxFacts& facts, const std::string& program) {
    if (!facts.mount_calls)
        return {"mounts", Verdict::note, "not tried, as that needs a namespace of cordon's own"};
    if (facts.mount_calls->worked) return {"mounts", Verdict::ok, "can be made by descriptor"};
    return explain_using({"mounts", Verdict::failed, facts.mount_calls->text}, *facts.mount_calls,
                         "setns, open_tree, move_mount, mount_setattr, fsopen, fsconfig and fsmount",
                         facts.surroundings, program);
}

}  // namespace

std::vector<Finding> diagnose_namespaces(const LinuxFacts& facts, const std::string& program) {
    return {check_bwrap(facts.bwrap), check_namespaces(facts, program), check_proc(facts),
            check_mounts(facts, program)};
}

}  // namespace cordon::doctor
