#include "native-helper/confine/seccomp/rules.hpp"

#include <fcntl.h>
#include <linux/fs.h>
#include <linux/fsverity.h>
#include <linux/netlink.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include "proto/syscalls/groups.hpp"
#include "proto/syscalls/marks.hpp"

namespace cordon::helper::seccomp {
namespace {

constexpr Action allow = SECCOMP_RET_ALLOW;
constexpr Action pretend_done = SECCOMP_RET_ERRNO;
constexpr Action divert = SECCOMP_RET_USER_NOTIF;
constexpr Action pretend_absent = SECCOMP_RET_ERRNO | ENOSYS;

// They grant nothing, and a program cannot end or resume a sleep without them.
constexpr std::string_view always_allowed = "exit exit_group rt_sigreturn restart_syscall";

// Their arguments are out of the filter's sight. Libraries fall back to older calls on ENOSYS.
constexpr std::string_view always_absent = "clone3 io_uring_setup io_uring_enter io_uring_register";

// Ways round the other layers, and kernel surface that no ordinary work needs. No policy opens them.
constexpr std::string_view always_refused =
    "mount umount2 pivot_root chroot open_tree move_mount fsopen fsconfig fsmount fspick mount_setattr setns "
    "add_key request_key keyctl bpf perf_event_open userfaultfd open_by_handle_at fanotify_init pidfd_getfd "
    "init_module finit_module delete_module kexec_load kexec_file_load reboot swapon swapoff syslog acct "
    "iopl ioperm vhangup uselib";

constexpr std::string_view tracing = "ptrace process_vm_readv process_vm_writev";
constexpr std::string_view scheduling = "sched_setaffinity sched_setscheduler sched_setparam sched_setattr";
constexpr std::string_view interprocess =
    "shmget shmat shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl mq_open mq_unlink";

constexpr uint32_t new_namespaces =
    CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | CLONE_NEWNET;
constexpr uint32_t socket_type_mask = 0xf;
constexpr uint32_t access_mode_mask = 3;
constexpr uint32_t ioprio_who_user = 3;

Action refusing(Refusal why, const Surroundings& surroundings) {
    return surroundings.broker_guards ? divert | static_cast<Action>(why) : SECCOMP_RET_ERRNO | EPERM;
}

class Table {
public:
    Table(Architecture architecture, Action unlisted, Action refuse)
        : architecture_(architecture), refuse_(refuse) {
        int highest = 0;
        for (const Syscall& call : all_syscalls()) highest = std::max(highest, call.number(architecture));
        verdicts_.resize(static_cast<size_t>(highest) + 2, {{}, pretend_absent});
        for (const Syscall& call : all_syscalls()) set(&call, unlisted);
    }

    void set(const Syscall* call, Action action) {
        if (Verdict* verdict = find(call)) *verdict = {{}, action};
    }

    void set(std::string_view names, Action action) {
        for (const std::string_view name : split(names, ' ')) set(find_syscall(name), action);
    }

    // Narrows calls that are allowed; others keep their verdict.
    void refuse_if(std::string_view names, const std::vector<Test>& all_of) {
        answer_if(names, all_of, refuse_);
    }

    void answer_if(std::string_view names, const std::vector<Test>& all_of, Action action) {
        for (const std::string_view name : split(names, ' ')) {
            if (allows(name)) find(find_syscall(name))->cases.push_back({all_of, action});
        }
    }

    bool allows(std::string_view name) {
        const Verdict* verdict = find(find_syscall(name));
        return verdict != nullptr && verdict->otherwise == allow;
    }

    void allow_first_if(std::string_view name, const std::vector<Test>& all_of) {
        std::vector<Case>& cases = find(find_syscall(name))->cases;
        cases.insert(cases.begin(), {all_of, allow});
    }

    std::vector<Verdict> take() { return std::move(verdicts_); }

private:
    Verdict* find(const Syscall* call) {
        const int number = call->number(architecture_);
        return number == Syscall::absent ? nullptr : &verdicts_[static_cast<size_t>(number)];
    }

    Architecture architecture_;
    Action refuse_;
    std::vector<Verdict> verdicts_;
};

void restrict_arguments(Table& table) {
    table.refuse_if("clone", {has_any(0, new_namespaces)});
    table.refuse_if("unshare", {has_any(0, new_namespaces | CLONE_NEWTIME)});
    // Both put input into a terminal, for the user's shell to run.
    table.refuse_if("ioctl", {is(1, TIOCSTI)});
    table.refuse_if("ioctl", {is(1, TIOCLINUX)});
    // A newer listener could answer in place of an older one.
    table.refuse_if("seccomp",
                    {is(0, SECCOMP_SET_MODE_FILTER), has_any(1, SECCOMP_FILTER_FLAG_NEW_LISTENER)});
}

void restrict_sockets(Table& table, Sockets sockets) {
    // Families are listed, not excluded: vsock, for one, reaches past a network namespace.
    std::vector<Test> other_family;
    if (sockets != Sockets::none) {
        other_family = {is_not(0, AF_INET), is_not(0, AF_INET6), is_not(0, AF_NETLINK)};
    }
    if (sockets == Sockets::internet_and_unix) other_family.push_back(is_not(0, AF_UNIX));
    table.refuse_if("socket", {is(0, AF_NETLINK), is_not(2, NETLINK_ROUTE)});
    table.refuse_if("socket", other_family);

    table.refuse_if("socketpair", {is_not(0, AF_UNIX)});
    if (sockets == Sockets::internet_and_unix) return;
    // One end of a datagram pair can send to any socket file. Connected kinds cannot be pointed elsewhere.
    table.refuse_if("socketpair",
                    {is_not(1, SOCK_STREAM, socket_type_mask), is_not(1, SOCK_SEQPACKET, socket_type_mask)});
}

// What is left, O_TRUNC with write access and ftruncate, needs a right that Landlock does check.
void restrict_truncation(Table& table) {
    table.refuse_if("truncate", {});
    for (const auto& [name, flags] : {std::pair<std::string_view, uint8_t>{"open", 1}, {"openat", 2}}) {
        table.refuse_if(name, {has_any(flags, O_TRUNC), is_not(flags, O_WRONLY, access_mode_mask),
                               is_not(flags, O_RDWR, access_mode_mask)});
    }
    table.set("openat2", pretend_absent);
}

// Limits and priorities can be set on any process of the same user, and a low limit kills.
void shield_other_processes(Table& table, const Surroundings& surroundings) {
    const std::vector<uint32_t>& supervisors = surroundings.supervisors;
    const auto refuse_new_limit_for = [&](const Test& target) {
        table.refuse_if("prlimit64", {target, is_not(2, 0)});
        table.refuse_if("prlimit64", {target, {2, 0, UINT32_MAX, false, true}});
    };
    if (supervisors.empty() || surroundings.has_other_runs) refuse_new_limit_for(is_not(0, 0));
    table.refuse_if("setpriority", {is(0, PRIO_USER)});
    table.refuse_if("ioprio_set", {is(0, ioprio_who_user)});
    for (const uint32_t pid : supervisors) {
        refuse_new_limit_for(is(0, pid));
        // Whoever joins its group could name that as its own.
        table.refuse_if("setpriority ioprio_set setpgid", {is(1, pid)});
        table.refuse_if(scheduling, {is(0, pid)});
    }
}

// A user namespace would say EINVAL, where an ordinary user gets EPERM.
void refuse_other_id(Table& table, std::string_view kind, uint32_t own) {
    constexpr uint32_t unchanged = UINT32_MAX;
    for (uint8_t arguments = 1; const std::string_view start : {"set", "setre", "setres"}) {
        for (uint8_t i = 0; i < arguments; ++i)
            table.answer_if(concat(start, kind), {is_not(i, own), is_not(i, unchanged)},
                            SECCOMP_RET_ERRNO | EPERM);
        ++arguments;
    }
}

// What the broker can neither judge nor perform.
void make_up_for_namespaces(Table& table, const Surroundings& surroundings) {
    if (surroundings.shares_processes) {
        // The broker judges single processes. 0 is the caller's own group.
        constexpr uint32_t io_process = 1;
        constexpr uint32_t io_group = 2;
        table.refuse_if("setpriority", {is_not(0, PRIO_PROCESS), is_not(1, 0)});
        table.refuse_if("ioprio_set", {is_not(0, io_process), is_not(1, 0)});
        table.refuse_if("ioprio_set", {is_not(0, io_process), is_not(0, io_group)});
    }
    if (surroundings.signals_unscoped) {
        // Their targets are behind a descriptor, or in memory.
        table.answer_if("pidfd_send_signal", {}, pretend_absent);
        table.refuse_if("fcntl", {is(1, F_SETOWN_EX)});
        for (const uint32_t request : {FIOSETOWN, SIOCSPGRP}) table.refuse_if("ioctl", {is(1, request)});
    }
    if (surroundings.shares_network) {
        // These connect without connect, or long after it.
        const Action unsupported = SECCOMP_RET_ERRNO | EOPNOTSUPP;
        table.answer_if("sendto sendmmsg", {has_any(3, MSG_FASTOPEN)}, unsupported);
        table.answer_if("sendmsg", {has_any(2, MSG_FASTOPEN)}, unsupported);
        table.answer_if("setsockopt", {is(1, IPPROTO_TCP), is(2, TCP_FASTOPEN_CONNECT)}, unsupported);
        // It would share a port with a server of the user's. Many set it and never need it.
        table.answer_if("setsockopt", {is(1, SOL_SOCKET), is(2, SO_REUSEPORT)}, pretend_done);
    }
    if (surroundings.shares_devices_and_ipc) {
        table.refuse_if(interprocess, {});
        // Callers then open the terminal by name, which the broker does for them.
        table.answer_if("ioctl", {is(1, TIOCGPTPEER)}, pretend_absent);
    }
}

void make_way_for_broker(Table& table, const Surroundings& surroundings) {
    if (surroundings.broker_guards) {
        // Its flags are in memory, where the filter cannot see them.
        table.set("openat2", pretend_absent);
        // They change a file for good, through a descriptor that is only for reading.
        for (const uint32_t request :
             {FS_IOC_ENABLE_VERITY, FS_IOC_SET_ENCRYPTION_POLICY, FS_IOC_SETVERSION}) {
            table.refuse_if("ioctl", {is(1, request)});
        }
        // Btrfs makes and removes subvolumes, which are names, where Landlock does not look.
        for (const uint32_t number : {1U, 14U, 15U, 23U, 24U, 26U, 63U}) {
            table.refuse_if("ioctl", {is(1, 0x9400U | number, 0xffff)});
        }
        // The broker could no longer read the caller's arguments.
        table.answer_if("prctl", {is(0, PR_SET_DUMPABLE), is(1, 0)}, pretend_done);
    }
    for (const Diversion& each : surroundings.diversions) table.answer_if(each.name, each.all_of, divert);
    if (surroundings.mounts_bound_times && table.allows("utimensat")) {
        const auto upper_half_is = [](uint8_t argument, uint32_t value) {
            return Test{argument, value, UINT32_MAX, true, true};
        };
        table.allow_first_if("utimensat",
                             {upper_half_is(0, being_written_mark), is(1, 0), upper_half_is(1, 0)});
    }
    if (const uint64_t key = surroundings.handover_key; key != 0) {
        table.allow_first_if("sendmsg", {is(5, static_cast<uint32_t>(key)),
                                         {5, static_cast<uint32_t>(key >> 32U), UINT32_MAX, true, true}});
    }
}

}  // namespace

Refusal refusal_of(const std::vector<Verdict>& verdicts, const seccomp_data& call) {
    const Verdict& verdict = verdicts[std::min<size_t>(static_cast<uint32_t>(call.nr), verdicts.size() - 1)];
    const auto holds = [&](const Test& test) {
        const auto word = static_cast<uint32_t>(call.args[test.argument] >> (test.high_half ? 32U : 0U));
        return ((word & test.mask) == test.value) == test.equal;
    };
    const auto first = std::ranges::find_if(
        verdict.cases, [&](const Case& each) { return std::ranges::all_of(each.all_of, holds); });
    const Action action = first != verdict.cases.end() ? first->action : verdict.otherwise;
    return action == divert                                              ? Refusal::none
           : action == (divert | static_cast<Action>(Refusal::unlisted)) ? Refusal::unlisted
                                                                         : Refusal::always;
}

std::string describe(const seccomp_data& call) {
    const auto known = std::ranges::find_if(
        all_syscalls(), [&](const Syscall& each) { return each.number(native_architecture) == call.nr; });
    if (known == all_syscalls().end()) return concat("system call ", call.nr);
    return concat(known->name, known->name == "socket" && call.args[0] == AF_NETLINK ? " (netlink)" : "");
}

Result<std::vector<Verdict>> decide_calls(const SyscallPolicy& policy, const Surroundings& surroundings,
                                          Architecture architecture) {
    const Action refuse = refusing(Refusal::always, surroundings);
    const Action violation = policy.on_violation == OnViolation::kill
                                 ? SECCOMP_RET_KILL_PROCESS
                                 : refusing(Refusal::unlisted, surroundings);
    Table table(architecture, policy.default_deny ? violation : allow, refuse);
    std::vector<const Syscall*> listed;
    for (const std::string& name : policy.allow) TRY(add_syscalls_named(name, listed));
    for (const Syscall* call : listed) table.set(call, allow);
    if (!table.allows("execve")) {
        return error(R"("syscalls.allow" lacks execve, so nothing could start; add "@minimal")");
    }

    if (contains(policy.allow, "@threads") && !table.allows("clone")) {
        table.set("clone", allow);
        table.answer_if("clone", {is(0, 0, CLONE_THREAD)}, violation);
    }
    table.set(always_allowed, allow);
    table.set(always_absent, pretend_absent);
    table.set(always_refused, refuse);
    restrict_arguments(table);
    restrict_sockets(table, surroundings.broker_guards ? Sockets::internet_and_unix : surroundings.sockets);
    shield_other_processes(table, surroundings);
    if (surroundings.ids) {
        refuse_other_id(table, "uid", surroundings.ids->first);
        refuse_other_id(table, "gid", surroundings.ids->second);
    }
    if (surroundings.truncation_unguarded) restrict_truncation(table);
    if (surroundings.tracing_unguarded) table.refuse_if(tracing, {});
    make_up_for_namespaces(table, surroundings);
    make_way_for_broker(table, surroundings);
    return table.take();
}

Result<Program> build_filter(const SyscallPolicy& policy, const Surroundings& surroundings,
                             Architecture architecture) {
    return compile(TRY(decide_calls(policy, surroundings, architecture)), architecture);
}

}  // namespace cordon::helper::seccomp
