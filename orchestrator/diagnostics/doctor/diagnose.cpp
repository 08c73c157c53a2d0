#include "orchestrator/diagnostics/doctor/diagnose.hpp"

#include <cerrno>
#include <csignal>

#include "proto/base/text.hpp"

namespace cordon::doctor {
namespace {

Finding check_helper(const HelperFacts& helper) {
    if (!helper.found.worked) {
        return {
            "helper", Verdict::failed, helper.found.text, "every Linux backend needs sandbox-helper",
            "install the one that was built with this cordon beside it, or name it in CORDON_HELPER_PATH"};
    }
    if (!helper.is_genuine()) {
        return {"helper", Verdict::failed,
                concat("SHA-256 mismatch: ", helper.path, " has ", helper.digest, ", but ",
                       helper.recorded_digest, " was recorded at build time"),
                "it is from another build, or has been changed since; it was not started",
                "install cordon, cordond and sandbox-helper again, from one build"};
    }
    if (helper.starts && !helper.starts->worked) {
        return {
            "helper", Verdict::failed, concat(helper.path, " does not start: ", helper.starts->text),
            "its mode, a noexec mount or a security module is in the way",
            "give it mode 0755, without setuid or file capabilities, in a folder that programs may run from"};
    }
    return {"helper", Verdict::ok, concat(helper.path, ", SHA-256 ", helper.digest, " as built")};
}

Finding check_cgroups(const LinuxFacts& facts, const DaemonFacts& daemon) {
    const bool through_daemon = daemon.state == DaemonFacts::State::ready && !daemon.controllers.empty();
    const std::vector<std::string>& held = through_daemon ? daemon.controllers : facts.delegated_controllers;
    Finding finding{"cgroups", Verdict::ok,
                    concat(join(held, ", "), " delegated to ", through_daemon ? "cordond" : "cordon")};
    if (contains(held, "memory") && contains(held, "pids") && contains(held, "cpu")) return finding;

    finding.verdict = Verdict::warning;
    if (!held.empty()) {
        finding.detail.insert(0, "only ");
        finding.cause = "the cgroup above hands down no more";
        finding.fix =
            "add `Delegate=memory pids cpu` with `sudo systemctl edit user@.service`, and log in again";
        return finding;
    }
    finding.detail = "none delegated, so a policy's limits fall back to rlimits";
    if (facts.surroundings.in_container) {
        finding.cause = "a container's cgroup is its runtime's to divide";
        finding.fix = "set limits on the container itself";
    } else if (facts.offered_controllers.empty()) {
        finding.cause = "no cgroup v2 controller for memory, pids or cpu is offered here";
        finding.fix = "boot with systemd.unified_cgroup_hierarchy=1, and run `cordon service install`";
    } else {
        finding.cause = "cordon is not alone in a cgroup that it may divide";
        finding.fix =
            "run `cordon service install`, or use `systemd-run --user --scope -p Delegate=yes cordon run`";
    }
    return finding;
}

Finding check_daemon(const DaemonFacts& daemon) {
    switch (daemon.state) {
    case DaemonFacts::State::ready: return {"daemon", Verdict::ok, concat("answers at ", daemon.socket)};
    case DaemonFacts::State::absent:
        return {"daemon", Verdict::note, "not running; only RPC and kept sandboxes need it", daemon.text,
                "run `cordon service install`, or start cordond"};
    case DaemonFacts::State::stranger:
        return {"daemon", Verdict::warning,
                concat("answers at ", daemon.socket, ", but cordon run will not use it"),
                "it is of another release, or has other groups or namespaces than this process",
                "restart it: `systemctl --user restart cordond`"};
    case DaemonFacts::State::unusable: break;
    }
    return {"daemon", Verdict::warning, concat("cannot be used at ", daemon.socket), daemon.text,
            "start cordond as this user, in this container and outside any sandbox, or point CORDON_SOCKET "
            "at one"};
}

// Of the layers that the backend uses, the first that is not in order.
const Finding* first_obstacle(const std::vector<Finding>& layers, const std::string& backend) {
    std::vector<std::string_view> used{"helper", "/proc", "seccomp", "broker's calls"};
    if (backend == "bwrap") {
        used.insert(used.end(), {"bwrap", "user namespaces", "mounts"});
    } else {
        used.insert(used.end(), {"landlock", "seccomp notification"});
    }
    for (const Verdict verdict : {Verdict::failed, Verdict::warning}) {
        const auto found = std::ranges::find_if(layers, [&](const Finding& layer) {
            // Only bwrap wants a fresh /proc.
            if (backend != "bwrap" && layer.name == "/proc" && verdict == Verdict::warning) return false;
            return layer.verdict == verdict && contains(used, layer.name);
        });
        if (found != layers.end()) return &*found;
    }
    return nullptr;
}

Finding check_backend(const BackendFacts& backend, const std::vector<Finding>& layers) {
    Finding finding{backend.name + " backend", Verdict::ok,
                    "ran a command, and kept it from writing outside"};
    if (backend.run && backend.run->worked) {
        if (!backend.gaps.empty()) finding.detail += concat("; gaps: ", join(backend.gaps, "; "));
        return finding;
    }
    finding.verdict = Verdict::failed;
    finding.detail = backend.run ? backend.run->text : "not tried";
    if (const Finding* obstacle = first_obstacle(layers, backend.name)) {
        finding.cause = concat(obstacle->name, ": ", obstacle->cause);
        finding.fix = obstacle->fix;
    } else {
        finding.cause = "no layer that it needs failed on its own";
        finding.fix = concat("see each step with `cordon run --backend ", backend.name, " --debug -- true`");
    }
    return finding;
}

}  // namespace

bool was_filtered(const Attempt& attempt, const Surroundings& here) {
    return attempt.signal == SIGSYS ||
           (here.has_seccomp_filter && (attempt.error == EPERM || attempt.error == ENOSYS));
}

Finding blame_filter(Finding finding, const std::string& calls, const Surroundings& here) {
    if (here.in_container) {
        finding.cause = concat("the container's seccomp profile refuses ", calls);
        finding.fix = concat("allow ", calls, " in a copy of that profile, and start the container with it ",
                             "(--security-opt seccomp=FILE, or a Localhost seccompProfile)");
    } else {
        finding.cause = concat("a seccomp filter that cordon inherited refuses ", calls);
        finding.fix = concat("allow ", calls, " in the sandbox or systemd unit (SystemCallFilter, ",
                             "RestrictNamespaces) that starts cordon, or start it outside");
    }
    return finding;
}

Diagnosis diagnose(const Facts& facts) {
    Diagnosis diagnosis;
    std::vector<Finding>& all = diagnosis.findings;
    if (facts.kernel) {
        all.push_back(check_helper(facts.kernel->helper));
        std::ranges::move(diagnose_namespaces(*facts.kernel, facts.program), std::back_inserter(all));
        std::ranges::move(diagnose_confinement(*facts.kernel), std::back_inserter(all));
        all.push_back(check_cgroups(*facts.kernel, facts.daemon));
    }
    all.push_back(check_daemon(facts.daemon));
    if (facts.undo) {
        const UndoFacts& undo = *facts.undo;
        all.push_back({"undo store", Verdict::ok,
                       concat(undo.size, " in ", undo.folder, ", for ", undo.steps,
                              undo.steps == 1 ? " step" : " steps", " in ", undo.workspaces,
                              undo.workspaces == 1 ? " workspace" : " workspaces")});
    }
    for (const BackendFacts& backend : facts.backends) {
        all.push_back(check_backend(backend, all));
        if (all.back().verdict == Verdict::ok) diagnosis.working_backends.push_back(backend.name);
    }
    if (facts.kernel) {
        all.push_back({"podman backend", Verdict::note,
                       facts.podman.empty()
                           ? "podman is not on PATH; only --backend podman needs it"
                           : concat(facts.podman, " is installed; not tried, as it needs an image")});
    }
    return diagnosis;
}

}  // namespace cordon::doctor
