#include "orchestrator/diagnostics/wording.hpp"

#include "orchestrator/support/shell_word.hpp"

namespace cordon {
namespace {

// A subverted supervisor may have sent too few facts.
std::string filled(std::string_view pattern, std::span<const std::string> facts) {
    std::string text;
    for (size_t next = 0, at = 0; (at = pattern.find("{}")) != std::string_view::npos; ++next) {
        text += concat(pattern.substr(0, at), next < facts.size() ? facts[next] : "");
        pattern.remove_prefix(at + 2);
    }
    return text.append(pattern);
}

std::string_view pattern_for(Reason::Code code) {
    switch (code) {
    case Reason::none: return "";
    case Reason::denied_by: return "denied by {}";
    case Reason::reading_unlisted: return "no rule allows reading it";
    case Reason::writing_unlisted: return "no rule allows writing it";
    case Reason::executing_unlisted: return "no rule allows executing it";
    case Reason::executable_hidden:
    case Reason::git_setting_not_harmless:
    case Reason::content:
    case Reason::command_blocked:
    case Reason::traffic: return "{}";
    case Reason::socket_unlisted: return "not in allowUnixSockets";
    case Reason::hidden_home: return "the home folder is hidden";
    case Reason::link_to_denied: return "it is a link to a denied path";
    case Reason::leads_to_denied: return "it leads to {}: {}";
    case Reason::leads_to_top: return "it is, or leads to, a folder that the policy names";
    case Reason::leads_to_glob: return "it leads to what a glob denies: {}";
    case Reason::protected_name: return "{} is a protected name, which {} obeys";
    case Reason::cordons_draft: return "cordon writes approved files under that name";
    case Reason::moved_in_home:
        return "another sandbox of this workspace has moved a folder on the way; start anew";
    case Reason::other_mount: return "the two folders are separate mounts in the sandbox";
    case Reason::moves_held_change: return "a held change cannot go along";
    case Reason::needs_judging: return "{} has to be checked by itself";
    case Reason::hosts_file: return "it is the host's";
    case Reason::hosts_socket: return "it is on the host's network";
    case Reason::own_kernel_paths: return "the sandbox has a /proc and a /dev of its own";
    case Reason::no_private_folder: return "the landlock backend has $TMPDIR in place of that folder";
    case Reason::left_to_git: return "outside the starting folder, only git may change the work tree";
    case Reason::git_hook: return "git would run it as a hook";
    case Reason::git_hook_in_bare_folder:
        return "git would run it as a hook, as objects and refs are beside its folder";
    case Reason::git_obeys: return "git's settings name it, for hooks or as an include";
    case Reason::git_redirect: return "git must not be pointed at other settings";
    case Reason::git_remote: return "git's settings name it, or what it leads to, as a remote";
    case Reason::git_old_remote: return "git would take it for a remote";
    case Reason::git_continues: return "git obeys it when you continue";
    case Reason::git_rerere_link: return "git rerere would follow it";
    case Reason::git_rerere_list:
        return "git rerere could copy in a file that the command cannot read, so it records none of these "
               "conflicts";
    case Reason::git_hidden_worktree: return "it belongs to the worktree {}, which is hidden";
    case Reason::git_link: return "git would read or write through a link in its own folder";
    case Reason::git_settings_written:
        return "git's settings change only as git config changes them, in harmless keys";
    case Reason::git_settings_moved: return "what its settings name would be unguarded meanwhile";
    case Reason::git_top_repository: return "it is the workspace's repository";
    case Reason::git_waiting_hooks: return "core.hooksPath would make hooks of files that are already there";
    case Reason::syscall_unlisted: return "not in syscalls.allow";
    case Reason::syscall_forbidden: return "no sandbox allows it";
    case Reason::outside_process: return "that process is outside the sandbox";
    case Reason::only_tcp: return "only TCP can be confined here";
    case Reason::host_unlisted: return "not in allowedDomains";
    case Reason::host_denied: return "{} is in deniedDomains";
    case Reason::host_denied_because: return "{} is in deniedDomains: {}";
    case Reason::host_invalid: return "not a valid host: {}";
    case Reason::special_address: return "{} addresses must be allowed one by one";
    case Reason::address_denied: return "{} is in deniedResolvedAddresses";
    case Reason::secret_needs_tls:
        return "it got only the placeholder, as the secret {} does not go over plain HTTP";
    case Reason::secret_for_other_hosts:
        return "it got only the placeholder, as the secret {} is not for this host";
    case Reason::limit: return "limits.{} is {}";
    case Reason::broker_keeps_only: return "the broker keeps only {}";
    case Reason::engine_keeps_only: return "only {} are recorded";
    case Reason::connections_at_once: return "a sandbox can have {} at once";
    case Reason::not_granted: return "not granted to {}";
    case Reason::no_capability: return "no capability grants this to {}";
    case Reason::unexplained:
    case Reason::profile: return "the profile does not allow it";
    case Reason::hosts_temporary_folder: return "the host's temporary folders are closed; use $TMPDIR";
    case Reason::unlisted: return "no rule allows it";
    case Reason::protected_or_git:
        return "a protected name, part of git's settings, or on the way to a denied path";
    case Reason::only_proxies: return "only the proxies can be reached";
    case Reason::listening: return "listening needs allowLocalBinding or --publish";
    case Reason::mach_service: return "not in allowMachLookup";
    }
    return {};
}

std::string_view pattern_for(Gap::Kind kind) {
    switch (kind) {
    case Gap::no_pid_namespace:
        return "no pid namespace: the numbers and owners of the host's processes can be listed, and a signal "
               "could reach one that has just taken over its target's number";
    case Gap::no_shared_lock:
        return "there is no runtime or state folder for the brokers' lock, so another sandbox could race "
               "this one's checks";
    case Gap::git_can_be_redirected:
        return "git's existing hooks and config are read-only, but a new file such as .git/commondir can "
               "point git at others";
    case Gap::replaced_file:
        return "a denied or protected file that is replaced from outside during the run loses its guard";
    case Gap::replaced_own_folder:
        return "a folder of cordon's own that is replaced from outside during the run can be read";
    case Gap::no_user_namespace:
        return "no user namespace: limits.processes moves with the number of your other processes";
    case Gap::no_mount_namespace:
        return "no mount namespace: a hidden file's name can be confirmed or watched for, and its size, "
               "times and attributes seen; where a file system ignores case, another spelling gets round a "
               "denial";
    case Gap::temporary_folder_unbounded:
        return "no mount namespace: limits.temporaryBytes does not bound $TMPDIR";
    case Gap::hidden_program: return "a hidden program in a writable tree can be run";
    case Gap::no_ipc_namespace: return "no IPC namespace: System V IPC and message queues are refused";
    case Gap::no_network_namespace:
        return "no network namespace: a server inside takes its port or abstract name on the host, where any "
               "local process can reach it; the host's addresses can be listed; UDP is refused";
    case Gap::podman_is_counted:
        return "no cgroup: limits.processes also counts podman and the user's other containers";
    case Gap::ran_outside: return "the command ran outside the sandbox";
    case Gap::seatbelt_setsid:
        return "Seatbelt: a process that calls setsid stays confined, but outlives the run";
    case Gap::seatbelt_syscalls: return "Seatbelt: the syscall rules are Linux's, and are not applied";
    case Gap::seatbelt_shared_memory: return "Seatbelt: POSIX shared memory and semaphores are the host's";
    case Gap::seatbelt_spelling:
        return "Seatbelt: a denial must spell its path as the disk does, in case and accents too";
    case Gap::seatbelt_deep_names:
        return "Seatbelt: below the top of a writable tree, a folder that is renamed into place is not "
               "looked into, a new git folder is known only by the name .git, node_modules has no protected "
               "names, and a socket of the host's can be reached by moving it into $TMPDIR";
    case Gap::local_binding:
        return "allowLocalBinding: the loopback is the host's, so its servers can be reached too";
    case Gap::seatbelt_server: return "Seatbelt: a server inside may be reachable from other machines";
    case Gap::apple_events: return "allowAppleEvents: programs that are opened run unconfined";
    case Gap::no_landlock:
        return "no Landlock: the mounts alone confine files, so readable files can be executed, and an "
               "inherited file can be reopened for writing";
    case Gap::abi_1_moves: return "Landlock ABI 1: renaming or linking across folders fails with EXDEV";
    case Gap::abi_1_broker: return "Landlock ABI 1: only the mounts bound the broker";
    case Gap::calls_can_repeat: return "before Linux 5.19, a signal can make a brokered call run twice";
    case Gap::truncate_refused:
        return "truncate(2) is refused everywhere: below Landlock ABI 3 it could empty an inherited file";
    case Gap::inherited_file:
        return "the mode and times of an inherited file can be changed through its descriptor";
    case Gap::own_http_proxy:
        return "HTTP traffic is filtered by the proxy on httpProxyPort, not by the host rules";
    case Gap::own_socks_proxy:
        return "SOCKS traffic is filtered by the proxy on socksProxyPort, not by the host rules";
    case Gap::memory_by_rlimit:
        return "no cgroup: limits.memoryBytes holds for each process alone, and not for shared memory or "
               "private folders";
    case Gap::hard_links: return "{} has other hard links, which are not guarded";
    case Gap::new_protected_names:
        return "protected names are guarded only if they existed at the start, within {} levels and outside "
               "node_modules; new ones can be made";
    case Gap::glob_matched_once: return "the denial of {} covers only what matched at the start";
    case Gap::missing_path: return "{} is denied but does not exist, so it is not guarded";
    case Gap::no_broker: return "no broker, as {}: denied files and sockets are not reported";
    case Gap::vanished: return "vanished during start-up, so not guarded: {}";
    case Gap::no_system_log: return "denied paths are not reported: {}";
    case Gap::trustd: return "trustd fetches the URLs in a certificate, whatever the host rules say";
    case Gap::mach_service: return "the Mach service {} acts outside the sandbox";
    case Gap::seatbelt_hard_links: return "{} has other names, which are not guarded";
    case Gap::parent_resolves:
        return "the parent proxy resolves names itself, so where they lead is not vetted";
    case Gap::parent_passes_denied_addresses:
        return "the parent proxy resolves names itself, so where they lead is not vetted, even against "
               "denied addresses";
    case Gap::no_undo: return "no undo: without the broker, nothing is saved before a command changes it";
    case Gap::forks_unreported:
        return "no cgroup: limits.processes is an rlimit, and a refused fork is not reported";
    case Gap::cpu_by_rlimit:
        return "no cgroup: limits.cpuPercent slows nothing, but kills a process after {} s of CPU time";
    case Gap::would_run_outside: return "an excluded command runs outside the sandbox";
    }
    return {};
}

// In a policy's path, $$ is a dollar sign.
std::string as_path_argument(const Remedy& remedy) {
    return shell_word(replace_all(remedy.subject, "$", "$$"));
}

std::string as_host_argument(const Remedy& remedy) {
    return remedy.subject.starts_with('[') ? concat("'", remedy.subject, "'") : remedy.subject;
}

std::string in_manifest(std::string_view capability, std::string_view subject) {
    return concat(capability, subject.empty() ? "" : " for ", subject, " in its manifest");
}

}  // namespace

std::string in_words(const Reason& reason) {
    constexpr std::array<std::string_view, 3> unheld{"", R"(; not held, as "protected" is "refuse")",
                                                     "; not held, as this backend cannot mount a copy"};
    return concat(reason.resolved_to.empty() ? "" : concat("resolves to ", reason.resolved_to, ": "),
                  filled(pattern_for(reason.code), reason.facts),
                  unheld.at(static_cast<size_t>(reason.unheld)),
                  reason.can_be_copied ? "; so the rename fails with EXDEV, and mv would copy instead" : "");
}

std::string in_words(const Remedy& remedy) {
    const std::string_view first = remedy.must_be_created ? " (create it first)" : "";
    switch (remedy.kind) {
    case Remedy::none: break;
    case Remedy::allow_read: return concat("--allow-read ", as_path_argument(remedy), first);
    case Remedy::allow_write: return concat("--allow-write ", as_path_argument(remedy), first);
    case Remedy::allow_socket: return concat("--allow-socket ", as_path_argument(remedy), first);
    case Remedy::allow_host: return "--allow-host " + as_host_argument(remedy);
    case Remedy::allow_syscall: return quote(remedy.subject) + " in syscalls.allow";
    case Remedy::raise_limit: return "a higher " + remedy.subject;
    case Remedy::allow_git_config: return "filesystem.allowGitConfig";
    case Remedy::hold: return "--protected hold";
    case Remedy::allow_device: return R"("devices")";
    case Remedy::advice: return remedy.subject;
    case Remedy::grant_read: return in_manifest("fs:read", as_path_argument(remedy));
    case Remedy::grant_write: return in_manifest("fs:write", as_path_argument(remedy));
    case Remedy::grant_http: return in_manifest("net:http", as_host_argument(remedy));
    case Remedy::grant_https: return in_manifest("net:https", as_host_argument(remedy));
    case Remedy::grant_spawn: return in_manifest("process:spawn", remedy.subject);
    case Remedy::grant_secret: return in_manifest("secret:write", remedy.subject);
    }
    return {};
}

std::string in_words(const Gap& gap) {
    return filled(pattern_for(gap.kind), gap.facts);
}

std::vector<std::string> in_words(std::span<const Gap> gaps) {
    std::vector<std::string> lines;
    lines.reserve(gaps.size());
    for (const Gap& gap : gaps) lines.push_back(in_words(gap));
    return lines;
}

std::string saving_command(const Remedy& remedy) {
    switch (remedy.kind) {
    case Remedy::allow_read: return "cordon allow read " + as_path_argument(remedy);
    case Remedy::allow_write: return "cordon allow write " + as_path_argument(remedy);
    case Remedy::allow_socket: return "cordon allow socket " + as_path_argument(remedy);
    case Remedy::allow_host: return "cordon allow host " + as_host_argument(remedy);
    default: return {};
    }
}

std::string offer(const Remedy& remedy) {
    return remedy ? "; allow with " + in_words(remedy) : "";
}

}  // namespace cordon
