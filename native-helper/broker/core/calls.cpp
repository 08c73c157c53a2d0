#include "native-helper/broker/core/calls.hpp"

#include <linux/fs.h>
#include <sys/socket.h>

namespace cordon::helper::broker {
namespace {

using seccomp::Test;

enum class Argument : uint8_t {
    unused,
    folder,
    path,
    second_folder,
    second_path,
    descriptor,
    flags,
    process,
    value,  // any other, which the handler finds in Request::rest
};

// When a call is sent to the broker.
enum class When : uint8_t {
    always,
    moving,   // also for Landlock ABI 1 alone
    opening,  // by its flags

    flagging,   // as chattr does
    tracing,    // under --trace
    entering,   // the same, or where changes are held
    making,     // a unix datagram socket; or any, in the same cases as listening
    pairing,    // unix datagram sockets
    listening,  // without pidfd_getfd, or on the host's network
    addressed,  // with an address, unless all sockets are open
    sending,    // unless all sockets are open
    targeting,  // a process other than the caller
    limiting,   // the same, unless it only reads the limits of one of the sandbox's

    // Without a pid namespace.
    sharing,
    signalling,  // where Landlock does not keep signals in
    owning,      // likewise, for F_SETOWN
};

struct Call {
    std::string_view name;
    std::array<Argument, 6> arguments;
    Reply (*handle)(const Request&);
    LockMode lock = LockMode::shared;
    When when = When::always;
    uint32_t implied_flags = 0;
};

using enum Argument;
using enum When;
using enum LockMode;

constexpr auto calls = std::to_array<Call>({
    {"open", {path, flags, value}, open_file, shared, opening},
    {"openat", {folder, path, flags, value}, open_file, shared, opening},
    {"creat", {path, value}, open_file, shared, always, O_CREAT | O_WRONLY | O_TRUNC},
    {"mkdir", {path, value}, make_folder},
    {"mkdirat", {folder, path, value}, make_folder},
    {"mknod", {path, value, value}, make_node},
    {"mknodat", {folder, path, value, value}, make_node},
    {"symlink", {value, path}, make_symlink},
    {"symlinkat", {value, folder, path}, make_symlink},
    {"unlink", {path}, remove_name},
    {"unlinkat", {folder, path, flags}, remove_name},
    {"rmdir", {path}, remove_name, shared, always, AT_REMOVEDIR},
    {"link", {path, second_path}, make_hard_link, shared, moving},
    {"linkat", {folder, path, second_folder, second_path, flags}, make_hard_link, shared, moving},
    {"rename", {path, second_path}, rename_name, alone, moving},
    {"renameat", {folder, path, second_folder, second_path}, rename_name, alone, moving},
    {"renameat2", {folder, path, second_folder, second_path, flags}, rename_name, alone, moving},

    // These take the lock only if they judge a path.
    {"truncate", {path, value}, set_length, unlocked},
    {"chmod", {path, value}, set_mode, unlocked},
    {"fchmod", {descriptor, value}, set_mode, unlocked},
    {"fchmodat", {folder, path, value}, set_mode, unlocked},
    {"fchmodat2", {folder, path, value, flags}, set_mode, unlocked},
    {"chown", {path, value, value}, set_owner, unlocked},
    {"lchown", {path, value, value}, set_owner, unlocked, always, AT_SYMLINK_NOFOLLOW},
    {"fchown", {descriptor, value, value}, set_owner, unlocked},
    {"fchownat", {folder, path, value, value, flags}, set_owner, unlocked},
    {"utime", {path, value}, set_seconds, unlocked},
    {"utimes", {path, value}, set_microseconds, unlocked},
    {"futimesat", {folder, path, value}, set_microseconds, unlocked},
    {"utimensat", {folder, path, value, flags}, set_nanoseconds, unlocked},
    {"setxattr", {path, value, value, value, value}, set_attribute, unlocked},
    {"lsetxattr", {path, value, value, value, value}, set_attribute, unlocked, always, AT_SYMLINK_NOFOLLOW},
    {"fsetxattr", {descriptor, value, value, value, value}, set_attribute, unlocked},
    {"removexattr", {path, value}, remove_attribute, unlocked},
    {"lremovexattr", {path, value}, remove_attribute, unlocked, always, AT_SYMLINK_NOFOLLOW},
    {"fremovexattr", {descriptor, value}, remove_attribute, unlocked},
    {"ioctl", {descriptor, value, value}, set_inode_flags, unlocked, flagging},

    {"socket", {value, value, value}, make_socket, unlocked, making},
    {"socketpair", {value, value, value, value}, make_socket_pair, unlocked, pairing},
    {"bind", {descriptor, value, value}, bind_socket, unlocked},
    {"listen", {descriptor, value}, listen_on_socket, unlocked, listening},
    {"connect", {descriptor, value, value}, connect_socket, unlocked},
    {"sendto", {descriptor, value, value, value, value, value}, send_to, unlocked, addressed},
    {"sendmsg", {descriptor, value, value}, send_message, unlocked, sending},

    {"kill", {process, value}, signal_processes, unlocked, signalling},
    {"tkill", {process}, act_on_process, unlocked, signalling},
    {"tgkill", {process}, act_on_process, unlocked, signalling},
    {"rt_sigqueueinfo", {process}, act_on_process, unlocked, signalling},
    {"rt_tgsigqueueinfo", {process}, act_on_process, unlocked, signalling},
    {"fcntl", {value, value, process}, signal_processes, unlocked, owning},
    {"prlimit64", {process}, adjust_process, unlocked, limiting},
    {"setpriority", {value, process}, adjust_process, unlocked, targeting},
    {"ioprio_set", {value, process}, adjust_process, unlocked, targeting},
    {"sched_setaffinity", {process}, adjust_process, unlocked, targeting},
    {"sched_setscheduler", {process}, adjust_process, unlocked, targeting},
    {"sched_setparam", {process}, adjust_process, unlocked, targeting},
    {"sched_setattr", {process}, adjust_process, unlocked, targeting},
    {"setsid", {}, leave_group, unlocked, sharing},
    {"setpgid", {}, leave_group, unlocked, sharing},

    {"stat", {path}, look_at, unlocked, tracing},
    {"lstat", {path}, look_at, unlocked, tracing, AT_SYMLINK_NOFOLLOW},
    {"newfstatat", {folder, path, value, flags}, look_at, unlocked, tracing},
    {"statx", {folder, path, flags}, look_at, unlocked, tracing},
    {"access", {path}, look_at, unlocked, tracing},
    {"faccessat", {folder, path}, look_at, unlocked, tracing},
    {"faccessat2", {folder, path, value, flags}, look_at, unlocked, tracing},
    {"readlink", {path}, look_at, unlocked, tracing, AT_SYMLINK_NOFOLLOW},
    {"readlinkat", {folder, path}, look_at, unlocked, tracing, AT_SYMLINK_NOFOLLOW},
    {"chdir", {path}, enter_folder, unlocked, entering},
});

constexpr uint32_t changing_flags = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

uint8_t position_of(Argument argument, const Call& call) {
    return static_cast<uint8_t>(std::ranges::find(call.arguments, argument) - call.arguments.begin());
}

// Each entry is a set of tests that must all hold.
std::vector<std::vector<Test>> conditions(const Call& call, const BrokerMode& mode, bool makes_sockets,
                                          bool signals_are_scoped) {
    using seccomp::has_any;
    using seccomp::is;
    using Conditions = std::vector<std::vector<Test>>;
    const auto only_if = [](bool holds, Conditions then = Conditions(1)) {
        return holds ? std::move(then) : Conditions();
    };
    if (!mode.guards()) return only_if(call.when == When::moving);

    Conditions datagrams = only_if(!mode.opens_all_sockets(), {{is(0, AF_UNIX), is(1, SOCK_DGRAM, 0xe)}});
    const uint8_t flags_at = position_of(Argument::flags, call);
    const uint8_t target = position_of(Argument::process, call);
    const bool sees_each_socket = makes_sockets || mode.confines_hosts_network();
    const bool judges_signals = !mode.has_own_processes() && !signals_are_scoped;
    switch (call.when) {
    case When::always:
    case When::moving: break;
    case When::opening:
        if (mode.traces() || mode.opens_for_reading()) return {{is(flags_at, 0, O_PATH)}};
        return {{is(flags_at, 0, O_PATH), has_any(flags_at, changing_flags)}};

    case When::flagging: return {{is(1, FS_IOC_SETFLAGS)}, {is(1, FS_IOC_FSSETXATTR)}};
    case When::tracing: return only_if(mode.traces());
    case When::entering: return only_if(mode.traces() || mode.holds());
    case When::making: return sees_each_socket ? Conditions(1) : datagrams;
    case When::pairing: return datagrams;
    case When::listening: return only_if(sees_each_socket);
    case When::addressed: return only_if(!mode.opens_all_sockets(), {{has_any(5, UINT32_MAX)}});
    case When::sending: return only_if(!mode.opens_all_sockets());

    case When::targeting: return {{seccomp::is_not(target, 0)}};
    case When::limiting:
        if (!mode.has_own_processes()) return {{seccomp::is_not(target, 0)}};
        return {{seccomp::is_not(target, 0), seccomp::is_not(2, 0)},
                {seccomp::is_not(target, 0), {2, 0, UINT32_MAX, false, true}}};

    case When::sharing: return only_if(!mode.has_own_processes());
    case When::signalling: return only_if(judges_signals);
    case When::owning: return only_if(judges_signals, {{is(1, F_SETOWN)}});
    }
    return Conditions(1);
}

const Call* call_numbered(int number) {
    static const std::vector<const Call*> by_number = [] {
        std::vector<const Call*> table;
        for (const Call& call : calls) {
            const int at = find_syscall(call.name)->number(native_architecture);
            if (at == Syscall::absent) continue;
            table.resize(std::max(table.size(), static_cast<size_t>(at) + 1));
            table[static_cast<size_t>(at)] = &call;
        }
        return table;
    }();
    return static_cast<size_t>(number) < by_number.size() ? by_number[static_cast<size_t>(number)] : nullptr;
}

}  // namespace

std::vector<seccomp::Diversion> diversions(const BrokerMode& mode, bool signals_are_scoped) {
    const bool makes_sockets = SocketAccess().makes_sockets();
    std::vector<seccomp::Diversion> all;
    for (const Call& call : calls) {
        for (std::vector<Test>& tests : conditions(call, mode, makes_sockets, signals_are_scoped)) {
            all.push_back({call.name, std::move(tests)});
        }
    }
    return all;
}

std::optional<DecodedCall> decode(const seccomp_data& data, Context& context, const CallingThread& caller) {
    const Call* call = call_numbered(data.nr);
    if (call == nullptr) return std::nullopt;
    Request request{.context = &context, .caller = caller, .flags = call->implied_flags, .name = call->name};
    size_t others = 0;
    for (size_t i = 0; i < call->arguments.size(); ++i) {
        const uint64_t given = data.args[i];
        switch (call->arguments.at(i)) {
        case unused: break;
        case folder: request.first.folder = static_cast<int>(given); break;
        case path: request.first.path = given; break;
        case second_folder: request.second.folder = static_cast<int>(given); break;
        case second_path: request.second.path = given; break;
        case descriptor: request.first = {.folder = static_cast<int>(given), .is_descriptor = true}; break;
        case flags: request.flags = static_cast<uint32_t>(given); break;
        case process: request.target = static_cast<pid_t>(given); break;
        case value: request.rest.at(others++) = given; break;
        }
    }
    request.first.may_be_empty = call->when != opening && (request.flags & AT_EMPTY_PATH) != 0;
    const bool only_reads = call->when == opening && (request.flags & changing_flags) == 0;
    return DecodedCall{request, call->handle, only_reads ? unlocked : call->lock};
}

}  // namespace cordon::helper::broker
