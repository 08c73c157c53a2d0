// Something that a policy asks for and nothing guards. diagnostics/wording.cpp says what each means.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cordon {

struct Gap {
    enum class Kind : uint8_t {
        no_pid_namespace,
        no_shared_lock,
        git_can_be_redirected,
        replaced_file,
        replaced_own_folder,
        no_user_namespace,
        no_mount_namespace,
        temporary_folder_unbounded,
        hidden_program,
        no_ipc_namespace,
        no_network_namespace,
        podman_is_counted,
        ran_outside,
        seatbelt_setsid,
        seatbelt_syscalls,
        seatbelt_shared_memory,
        seatbelt_spelling,
        seatbelt_deep_names,
        local_binding,
        seatbelt_server,
        apple_events,
        no_landlock,
        abi_1_moves,
        abi_1_broker,
        calls_can_repeat,
        truncate_refused,
        inherited_file,
        own_http_proxy,
        own_socks_proxy,
        memory_by_rlimit,
        hard_links,
        new_protected_names,
        glob_matched_once,
        missing_path,
        no_broker,
        vanished,
        no_system_log,
        trustd,
        mach_service,
        seatbelt_hard_links,
        parent_resolves,
        parent_passes_denied_addresses,
        forks_unreported,
        cpu_by_rlimit,
        would_run_outside,
        no_undo,
    };
    using enum Kind;

    Kind kind = no_broker;
    std::vector<std::string> facts;

    bool is_for_want_of_cgroup() const {
        return kind == memory_by_rlimit || kind == forks_unreported || kind == cpu_by_rlimit ||
               kind == podman_is_counted;
    }
    bool operator==(const Gap&) const = default;
};

}  // namespace cordon
