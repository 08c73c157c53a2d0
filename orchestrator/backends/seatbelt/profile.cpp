#include "orchestrator/backends/seatbelt/profile.hpp"

#include "proto/rules/paths.hpp"

namespace cordon::seatbelt {
namespace {

// The default is reported not to cover the first five: other processes' arguments and variables, two fcntls
// that change a file through a descriptor for reading, and a clone that would carry a denied file to a new
// name. No service here starts programs, holds secrets or reaches the network.
constexpr std::string_view basics = R"((deny process-info*)
(deny system-fcntl (fcntl-command 80 110))
(deny file-clone (vnode-type DIRECTORY))
(deny mach-lookup (xpc-service-name-prefix ""))
(deny nvram*)
(allow process-fork)
(allow signal process-info* mach-priv-task-port (target same-sandbox))
(allow ipc-posix-sem ipc-posix-shm)
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow system-socket (socket-domain AF_UNIX) (require-all (socket-domain AF_SYSTEM) (socket-protocol 2)))
(allow mach-lookup
  (global-name "com.apple.PowerManagement.control")
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership"))
(allow sysctl-read
  (sysctl-name-prefix "hw.")
  (sysctl-name-prefix "machdep.")
  (sysctl-name-prefix "kern.os")
  (sysctl-name-prefix "kern.max")
  (sysctl-name-prefix "kern.tcsm_")
  (sysctl-name-prefix "kern.proc.pid.")
  (sysctl-name-prefix "kern.proc.pgrp.")
  (sysctl-name-prefix "net.routetable.")
  (sysctl-name-prefix "sysctl.")
  (sysctl-name "kern.argmax")
  (sysctl-name "kern.boottime")
  (sysctl-name "kern.hostname")
  (sysctl-name "kern.ngroups")
  (sysctl-name "kern.secure_kernel")
  (sysctl-name "kern.usrstack64")
  (sysctl-name "kern.version")
  (sysctl-name "vm.loadavg"))
(allow sysctl-write (sysctl-name "kern.tcsm_enable"))
)";

constexpr std::string_view apple_events = R"((allow appleevent-send lsopen)
(allow mach-lookup
  (global-name "com.apple.CoreServices.coreservicesd")
  (global-name "com.apple.coreservices.appleevents")
  (global-name "com.apple.coreservices.launchservicesd")
  (global-name "com.apple.coreservices.quarantine-resolver")
  (global-name "com.apple.lsd.mapdb"))
)";

constexpr std::string_view using_devices = "file-read* file-write-data file-ioctl";

void write_services(Writer& writer, const MacSettings& mac) {
    writer.comment("Processes and services");
    writer.verbatim(basics);
    if (mac.apple_events) writer.verbatim(apple_events);
    Writer::Filters services;
    for (const std::string_view name : mac.services) {
        services.push_back(name.ends_with('*')
                               ? writer.filter("global-name-prefix", name.substr(0, name.size() - 1))
                               : writer.filter("global-name", name));
    }
    writer.allow("mach-lookup", services);
}

void write_devices(Writer& writer, const Policy& policy, const Setting& setting) {
    writer.comment("Devices");
    // Opening /dev/fd/N only copies a descriptor.
    Writer::Filters usable{
        R"((regex #"^/dev/(null|zero|u?random|tty|dtracehelper|std(in|out|err)|fd(/[0-9]+)?)$"))"};
    Writer::Filters readable;
    if (!setting.terminal.empty()) usable.push_back(writer.literal(setting.terminal));
    for (const PathRule& device : policy.devices) {
        (names_writing(device.access) ? usable : readable).push_back(writer.subpath(device.path));
    }
    if (policy.network.mac.terminals) {
        writer.verbatim("(allow pseudo-tty)\n");
        // The extension is held for terminals that the sandbox made, and so not for the user's.
        usable.emplace_back(R"((literal "/dev/ptmx"))");
        usable.emplace_back(
            R"((require-all (regex #"^/dev/ttys[0-9]+$") (extension "com.apple.sandbox.pty")))");
    }
    writer.allow(using_devices, usable);
    writer.allow("file-read*", readable);
}

}  // namespace

Profile make_profile(const Policy& policy, const Setting& setting) {
    Writer writer(setting.tag);
    write_services(writer, policy.network.mac);
    if (!policy.tool.empty() && contains(policy.syscalls.allow, "@threads"))
        writer.verbatim("(deny process-fork)\n");
    write_file_rules(writer, policy, setting);
    write_name_rules(writer, policy.broker, setting);
    write_devices(writer, policy, setting);
    write_network_rules(writer, policy.network);
    return writer.take();
}

std::vector<Gap> gaps_of(const Policy& policy) {
    std::vector<Gap> gaps{
        {Gap::seatbelt_setsid},
        {Gap::seatbelt_syscalls},
        {Gap::seatbelt_shared_memory},
        {Gap::seatbelt_spelling},
    };
    if (!policy.broker.tops.empty()) {
        gaps.push_back({Gap::seatbelt_deep_names});
    }
    const MacSettings& mac = policy.network.mac;
    if (policy.network.mode != NetworkMode::unrestricted) {
        if (mac.local_binding) {
            gaps.push_back({Gap::local_binding});
        }
        if (mac.local_binding || !policy.network.published.empty()) {
            gaps.push_back({Gap::seatbelt_server});
        }
    }
    if (mac.apple_events) gaps.push_back({Gap::apple_events});
    for (const std::string& name : mac.services) {
        gaps.push_back(name == trust_service ? Gap{Gap::trustd} : Gap{Gap::mach_service, {quote(name)}});
    }
    for (const std::string& path : policy.hard_linked) {
        gaps.push_back({Gap::seatbelt_hard_links, {quote(path)}});
    }
    return gaps;
}

std::string obstacle_to(const PolicySpec& spec) {
    if (!spec.required_namespaces.empty()) {
        return concat("\"namespaces.", *spec.required_namespaces.begin(),
                      "\" is required, but macOS has no namespaces; drop it");
    }
    if (spec.guard == GuardKind::broker) return R"("guard": "broker" needs Linux; drop it)";
    if (spec.syscalls && spec.syscalls->default_deny && spec.syscalls->on_violation == OnViolation::kill) {
        return R"(macOS cannot kill for an unlisted syscall; set "syscalls.onViolation" to "errno")";
    }
    // RLIMIT_DATA does not bind mmap there, and RLIMIT_NPROC counts all the user's processes.
    if (spec.limits.memory_bytes) return R"(macOS cannot enforce "limits.memoryBytes"; set it to null)";
    if (spec.limits.temporary_bytes) return R"(macOS cannot enforce "limits.temporaryBytes"; set it to null)";
    if (spec.limits.processes) return R"(macOS cannot enforce "limits.processes"; set it to null)";
    return {};
}

}  // namespace cordon::seatbelt
