#include "native-helper/broker/core/broker.hpp"

#include <linux/fs.h>
#include <linux/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/one_cpu.hpp"

namespace cordon::helper::broker {
namespace {

using seccomp::Test;

// When a call is sent to the broker.
enum class When : uint8_t {
    always,
    moving,   // also for Landlock ABI 1 alone
    opening,  // by its flags

    flagging,   // as chattr does
    tracing,    // under --trace
    making,     // a unix datagram socket; or any, in the same cases as listening
    pairing,    // unix datagram sockets
    listening,  // without pidfd_getfd, or on the host's network
    addressed,  // with an address, unless all sockets are open
    sending,    // unless all sockets are open

    // Without a pid namespace.
    sharing,
    targeting,   // a process other than the caller
    signalling,  // where Landlock does not keep signals in
    owning,      // likewise, for F_SETOWN
};

struct Call {
    std::string_view name;
    // d and p: a folder and a path. D and P: the second ones. F: a descriptor. f: flags. t: a process.
    // a: any other.
    std::string_view arguments;
    Reply (*handle)(const Request&);
    LockMode hold = LockMode::shared;
    When when = When::always;
    uint32_t implied_flags = 0;
};

constexpr auto calls = std::to_array<Call>({
    {"open", "pfa", open_file, LockMode::shared, When::opening},
    {"openat", "dpfa", open_file, LockMode::shared, When::opening},
    {"creat", "pa", open_file, LockMode::shared, When::always, O_CREAT | O_WRONLY | O_TRUNC},
    {"mkdir", "pa", make_folder},
    {"mkdirat", "dpa", make_folder},
    {"mknod", "paa", make_node},
    {"mknodat", "dpaa", make_node},
    {"symlink", "ap", make_symlink},
    {"symlinkat", "adp", make_symlink},
    {"unlink", "p", remove_name},
    {"unlinkat", "dpf", remove_name},
    {"rmdir", "p", remove_name, LockMode::shared, When::always, AT_REMOVEDIR},
    {"link", "pP", make_hard_link, LockMode::shared, When::moving},
    {"linkat", "dpDPf", make_hard_link, LockMode::shared, When::moving},
    {"rename", "pP", rename_name, LockMode::alone, When::moving},
    {"renameat", "dpDP", rename_name, LockMode::alone, When::moving},
    {"renameat2", "dpDPf", rename_name, LockMode::alone, When::moving},

    // These take the lock only if they judge a path.
    {"truncate", "pa", set_length, LockMode::nothing},
    {"chmod", "pa", set_mode, LockMode::nothing},
    {"fchmod", "Fa", set_mode, LockMode::nothing},
    {"fchmodat", "dpa", set_mode, LockMode::nothing},
    {"fchmodat2", "dpaf", set_mode, LockMode::nothing},
    {"chown", "paa", set_owner, LockMode::nothing},
    {"lchown", "paa", set_owner, LockMode::nothing, When::always, AT_SYMLINK_NOFOLLOW},
    {"fchown", "Faa", set_owner, LockMode::nothing},
    {"fchownat", "dpaaf", set_owner, LockMode::nothing},
    {"utime", "pa", set_seconds, LockMode::nothing},
    {"utimes", "pa", set_microseconds, LockMode::nothing},
    {"futimesat", "dpa", set_microseconds, LockMode::nothing},
    {"utimensat", "dpaf", set_nanoseconds, LockMode::nothing},
    {"setxattr", "paaaa", set_attribute, LockMode::nothing},
    {"lsetxattr", "paaaa", set_attribute, LockMode::nothing, When::always, AT_SYMLINK_NOFOLLOW},
    {"fsetxattr", "Faaaa", set_attribute, LockMode::nothing},
    {"removexattr", "pa", remove_attribute, LockMode::nothing},
    {"lremovexattr", "pa", remove_attribute, LockMode::nothing, When::always, AT_SYMLINK_NOFOLLOW},
    {"fremovexattr", "Fa", remove_attribute, LockMode::nothing},
    {"ioctl", "Faa", set_inode_flags, LockMode::nothing, When::flagging},

    {"socket", "aaa", make_socket, LockMode::nothing, When::making},
    {"socketpair", "aaaa", make_socket_pair, LockMode::nothing, When::pairing},
    {"bind", "Faa", bind_socket, LockMode::nothing},
    {"listen", "Fa", listen_on_socket, LockMode::nothing, When::listening},
    {"connect", "Faa", connect_socket, LockMode::nothing},
    {"sendto", "Faaaaa", send_to, LockMode::nothing, When::addressed},
    {"sendmsg", "Faa", send_message, LockMode::nothing, When::sending},

    {"kill", "ta", signal_processes, LockMode::nothing, When::signalling},
    {"tkill", "t", act_on_process, LockMode::nothing, When::signalling},
    {"tgkill", "t", act_on_process, LockMode::nothing, When::signalling},
    {"rt_sigqueueinfo", "t", act_on_process, LockMode::nothing, When::signalling},
    {"rt_tgsigqueueinfo", "t", act_on_process, LockMode::nothing, When::signalling},
    {"fcntl", "aat", signal_processes, LockMode::nothing, When::owning},
    {"prlimit64", "t", act_on_process, LockMode::nothing, When::targeting},
    {"setpriority", "at", act_on_process, LockMode::nothing, When::targeting},
    {"ioprio_set", "at", act_on_process, LockMode::nothing, When::targeting},
    {"sched_setaffinity", "t", act_on_process, LockMode::nothing, When::targeting},
    {"sched_setscheduler", "t", act_on_process, LockMode::nothing, When::targeting},
    {"sched_setparam", "t", act_on_process, LockMode::nothing, When::targeting},
    {"sched_setattr", "t", act_on_process, LockMode::nothing, When::targeting},
    {"setsid", "", leave_group, LockMode::nothing, When::sharing},
    {"setpgid", "", leave_group, LockMode::nothing, When::sharing},

    {"stat", "p", look_at, LockMode::nothing, When::tracing},
    {"lstat", "p", look_at, LockMode::nothing, When::tracing, AT_SYMLINK_NOFOLLOW},
    {"newfstatat", "dpaf", look_at, LockMode::nothing, When::tracing},
    {"statx", "dpf", look_at, LockMode::nothing, When::tracing},
    {"access", "p", look_at, LockMode::nothing, When::tracing},
    {"faccessat", "dp", look_at, LockMode::nothing, When::tracing},
    {"faccessat2", "dpaf", look_at, LockMode::nothing, When::tracing},
    {"readlink", "p", look_at, LockMode::nothing, When::tracing, AT_SYMLINK_NOFOLLOW},
    {"readlinkat", "dp", look_at, LockMode::nothing, When::tracing, AT_SYMLINK_NOFOLLOW},
    {"chdir", "p", look_at, LockMode::nothing, When::tracing},
});

constexpr uint32_t changing_flags = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;
// SECCOMP_IOCTL_NOTIF_SET_FLAGS with SYNC_WAKE_UP, from Linux 6.6: the two sides hand one CPU back and forth.
constexpr unsigned long set_listener_flags = SECCOMP_IOW(4, uint64_t);

// Each entry is a set of tests that must all hold.
std::vector<std::vector<Test>> conditions(const Call& call, const BrokerPolicy& policy, bool makes_sockets,
                                          bool signals_are_scoped) {
    using seccomp::has_any;
    using seccomp::is;
    using Conditions = std::vector<std::vector<Test>>;
    const auto only_if = [](bool holds, Conditions then = Conditions(1)) {
        return holds ? std::move(then) : Conditions();
    };
    if (!policy.guards) return only_if(call.when == When::moving);

    Conditions datagrams = only_if(!policy.all_sockets, {{is(0, AF_UNIX), is(1, SOCK_DGRAM, 0xe)}});
    const auto flags = static_cast<uint8_t>(call.arguments.find('f'));
    const auto target = static_cast<uint8_t>(call.arguments.find('t'));
    const bool sees_each_socket = makes_sockets || policy.confines_hosts_network;
    const bool judges_signals = !policy.own_processes && !signals_are_scoped;
    switch (call.when) {
    case When::always:
    case When::moving: break;
    case When::opening:
        if (policy.traces || policy.opens_for_reading) return {{is(flags, 0, O_PATH)}};
        return {{is(flags, 0, O_PATH), has_any(flags, changing_flags)}};

    case When::flagging: return {{is(1, FS_IOC_SETFLAGS)}, {is(1, FS_IOC_FSSETXATTR)}};
    case When::tracing: return only_if(policy.traces);
    case When::making: return sees_each_socket ? Conditions(1) : datagrams;
    case When::pairing: return datagrams;
    case When::listening: return only_if(sees_each_socket);
    case When::addressed: return only_if(!policy.all_sockets, {{has_any(5, UINT32_MAX)}});
    case When::sending: return only_if(!policy.all_sockets);

    case When::sharing: return only_if(!policy.own_processes);
    case When::targeting: return only_if(!policy.own_processes, {{seccomp::is_not(target, 0)}});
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

Request read_request(const Call& call, const seccomp_data& data, Context& context,
                     const CallingThread& caller) {
    Request request{&context, caller, {}, {}, call.implied_flags};
    request.name = call.name;
    size_t others = 0;
    for (size_t i = 0; i < call.arguments.size(); ++i) {
        const uint64_t value = data.args[i];
        const char letter = call.arguments[i];
        Operand& operand = letter == 'D' || letter == 'P' ? request.second : request.first;
        if (letter == 'd' || letter == 'D' || letter == 'F') operand.folder = static_cast<int>(value);
        if (letter == 'F') operand.is_descriptor = true;
        if (letter == 'p' || letter == 'P') operand.path = value;
        if (letter == 'f') request.flags = static_cast<uint32_t>(value);
        if (letter == 't') request.target = static_cast<pid_t>(value);
        if (letter == 'a') request.rest.at(others++) = value;
    }
    if (call.when != When::opening && (request.flags & AT_EMPTY_PATH) != 0) request.first.may_be_empty = true;
    return request;
}

}  // namespace

Broker::Broker(const BrokerPolicy& policy, const CreatedInside& created, int channel, Lock lock,
               int landlock_abi, pid_t supervisor)
    : context_{&policy,           Guard(policy),   &created,  channel, Reporter(channel), Questions(channel),
               landlock_abi == 1, std::move(lock), supervisor} {}

void Broker::note_handed(int fd) {
    if (!context_.policy->own_mounts) context_.handed.add(fd);
}

std::vector<seccomp::Diversion> Broker::diversions(const BrokerPolicy& policy, bool signals_are_scoped) {
    const bool makes_sockets = SocketAccess().makes_sockets();
    std::vector<seccomp::Diversion> all;
    for (const Call& call : calls) {
        for (std::vector<Test>& tests : conditions(call, policy, makes_sockets, signals_are_scoped)) {
            all.push_back({call.name, std::move(tests)});
        }
    }
    return all;
}

void Broker::attach(Fd listener, std::vector<seccomp::Verdict> verdicts) {
    listener_ = std::move(listener);
    verdicts_ = std::move(verdicts);
    shares_cpu_ = ::syscall(SYS_ioctl, listener_.get(), set_listener_flags, 1) == 0;
}

void Broker::watch(std::vector<pollfd>& watched) const {
    // A file is always ready, so a call that is put off is tried again at once.
    watched.push_back({put_off_ ? context_.lock.file() : listener_.get(), POLLIN, 0});
    watch_waiting_callers(watched);
    context_.drafts.watch(watched);
    context_.datagrams.watch(watched);
}

void Broker::serve(std::span<const pollfd> watched) {
    // First, so that a call sees the effect of what its caller wrote before it.
    if (std::ranges::any_of(watched.subspan(1), [](const pollfd& each) { return each.revents != 0; })) {
        advance();
    }
    if ((watched.front().revents & POLLIN) != 0) return serve_call();
    if (watched.front().revents != 0) listener_.reset();
}

void Broker::on_children_reaped() {
    forget_ended_waits();
    context_.edits_in_place.advance(context_.reporter);
    context_.socket_access.drop_connected();
}

void Broker::advance() {
    end_abandoned_waits();
    context_.datagrams.advance();
    context_.drafts.advance(context_);
    context_.reporter.send_new();
}

void Broker::flush() {
    context_.edits_in_place.advance(context_.reporter);
    advance();
    context_.reporter.flush();
}

void Broker::serve_call() {
    seccomp_notif call{};
    if (put_off_) {
        call = *std::exchange(put_off_, std::nullopt);
    } else if (::syscall(SYS_ioctl, listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &call) != 0) {
        return;
    }
    const CallingThread caller(listener_.get(), call);
    context_.edits_in_place.advance(context_.reporter);
    Reply reply = decide(caller, call.data);
    context_.reporter.send_new();
    if (reply.kind == Reply::Kind::try_later) {
        put_off_ = call;
        return context_.questions.wait_a_moment();
    }
    context_.questions.forget();
    if (reply.kind == Reply::Kind::descriptor && shares_cpu_) {
        const OnOurCpu together(caller);
        reply.may_overtake = reply.may_overtake && !together.holds();
        reply = caller.deliver(std::move(reply));
    } else {
        reply = caller.deliver(std::move(reply));
    }
    const std::optional<ResolvedPath> created = std::exchange(context_.just_created, std::nullopt);
    if (created && reply.value < 0 && context_.lock.take(LockMode::alone)) {
        // Judged again, since its folder may have been moved meanwhile.
        const Result<ResolvedPath> now = resolve_handle(std::move(*created->handle()));
        if (now && now->path == created->path) ::unlinkat(created->folder.get(), created->name.c_str(), 0);
        context_.lock.release();
    }
    caller.answer(std::move(reply));
}

Reply Broker::decide(const CallingThread& caller, const seccomp_data& data) {
    const Call* call = call_numbered(data.nr);
    // The filter sends what it refuses here too, so that it can be reported.
    if (const seccomp::Refusal why = seccomp::refusal_of(verdicts_, data);
        why != seccomp::Refusal::none || call == nullptr) {
        const bool is_unlisted = why == seccomp::Refusal::unlisted;
        context_.reporter.report({"syscall",
                                  seccomp::describe(data),
                                  is_unlisted ? "not in syscalls.allow" : "no sandbox allows it",
                                  {},
                                  is_unlisted},
                                 &caller);
        return Reply::failure(EPERM);
    }
    const Request request = read_request(*call, data, context_, caller);
    const bool only_reads = call->when == When::opening && (request.flags & changing_flags) == 0;
    for (LockMode hold = only_reads ? LockMode::nothing : call->hold;; hold = LockMode::alone) {
        if (!context_.lock.take(hold)) return {Reply::Kind::try_later};
        Reply reply = call->handle(request);
        context_.lock.release();
        if (reply.kind != Reply::Kind::try_alone) return reply;
    }
}

}  // namespace cordon::helper::broker
