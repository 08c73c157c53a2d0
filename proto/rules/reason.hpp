// Why something was denied. It stays typed until diagnostics/wording.cpp puts it into words.
#pragma once

#include "proto/json/field.hpp"

namespace cordon {

enum class DenialKind : uint8_t { read, write, socket, network, syscall, command, limit };
inline constexpr std::array<Named<DenialKind>, 7> denial_kind_names{{
    {"read", DenialKind::read},
    {"write", DenialKind::write},
    {"socket", DenialKind::socket},
    {"network", DenialKind::network},
    {"syscall", DenialKind::syscall},
    {"command", DenialKind::command},
    {"limit", DenialKind::limit},
}};

// Why a change to a protected name was refused where it could have been held.
enum class Unheld : uint8_t { not_asked, by_policy, by_backend };

struct Reason {
    // A comment names the facts that go with a code.
    enum class Code : uint8_t {
        none,

        // Paths.
        denied_by,  // origin
        reading_unlisted,
        writing_unlisted,
        executing_unlisted,
        executable_hidden,  // origin
        socket_unlisted,
        hidden_home,
        link_to_denied,
        leads_to_denied,  // path, origin
        leads_to_top,
        leads_to_glob,   // origin
        protected_name,  // pattern, tool
        cordons_draft,
        moved_in_home,
        other_mount,
        moves_held_change,
        needs_judging,  // path
        hosts_file,
        hosts_socket,
        own_kernel_paths,
        no_private_folder,

        // git.
        left_to_git,
        git_hook,
        git_hook_in_bare_folder,
        git_obeys,
        git_redirect,
        git_remote,
        git_old_remote,
        git_continues,
        git_rerere_link,
        git_rerere_list,
        git_hidden_worktree,  // its folder
        git_link,
        git_settings_written,
        git_settings_moved,
        git_top_repository,
        git_waiting_hooks,
        git_setting_not_harmless,  // which
        content,                   // what a check found in a file or folder

        // Calls and processes.
        syscall_unlisted,
        syscall_forbidden,
        outside_process,
        only_tcp,
        command_blocked,  // by which rule

        // The network.
        host_unlisted,
        host_denied,             // pattern
        host_denied_because,     // pattern, the rule's own reason
        host_invalid,            // why
        special_address,         // its class
        address_denied,          // range
        traffic,                 // what the proxy found in a request or an answer
        secret_needs_tls,        // its name
        secret_for_other_hosts,  // its name

        // Limits.
        limit,                // key, value
        broker_keeps_only,    // how many
        engine_keeps_only,    // how many
        connections_at_once,  // how many

        // Tools.
        not_granted,    // tool
        no_capability,  // tool

        // Seatbelt.
        unexplained,  // the system's log names only the path
        hosts_temporary_folder,
        unlisted,
        protected_or_git,
        only_proxies,
        listening,
        mach_service,
        profile,
    };
    using enum Code;
    static constexpr Code last_code = profile;

    Code code = none;
    std::vector<std::string> facts;
    std::string resolved_to;  // the address that was judged, where a name was asked for
    Unheld unheld = Unheld::not_asked;
    bool can_be_copied = false;  // only moving it in one piece was refused, with EXDEV

    bool operator==(const Reason&) const = default;
};

}  // namespace cordon
