// Landlock, seccomp and what the broker calls: each is applied, and then seen to hold.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include <csignal>

#include "orchestrator/diagnostics/doctor/attempt.hpp"
#include "orchestrator/diagnostics/doctor/probes_linux.hpp"
#include "proto/base/fd.hpp"

namespace cordon::doctor {
namespace {

Status checked(long result, std::string_view call) {
    return result >= 0 ? Status() : os_error(call);
}

Result<Fd> descriptor(long result, std::string_view call) {
    TRY(checked(result, call));
    return Fd(static_cast<int>(result));
}

Status give_up_privileges() {
    return checked(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), "prctl");
}

long landlock_abi() {
    constexpr unsigned ask_for_version = 1;
    return ::syscall(SYS_landlock_create_ruleset, nullptr, 0, ask_for_version);
}

Status landlock_holds() {
    TRY(checked(landlock_abi(), "landlock_create_ruleset"));
    const uint64_t reading_folders = 1U << 3U;
    const Fd ruleset =
        TRY(descriptor(::syscall(SYS_landlock_create_ruleset, &reading_folders, sizeof reading_folders, 0),
                       "landlock_create_ruleset"));
    TRY(give_up_privileges());
    TRY(checked(::syscall(SYS_landlock_restrict_self, ruleset.get(), 0), "landlock_restrict_self"));
    return Fd(::open("/", O_RDONLY | O_CLOEXEC)) ? error("a denied folder could still be read") : Status();
}

// Gives getppid, which nothing else here calls, this fate.
Result<int> filter_getppid(uint32_t action, unsigned flags) {
    std::array<sock_filter, 4> code{{
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    }};
    const sock_fprog program{code.size(), code.data()};
    TRY(give_up_privileges());
    // The helper uses the older call where it can.
    const long result = flags == 0 ? ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0)
                                   : ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program);
    TRY(checked(result, "cannot install a filter"));
    return static_cast<int>(result);
}

Status filter_holds() {
    TRY(filter_getppid(SECCOMP_RET_ERRNO | EDOM, 0));
    return ::syscall(SYS_getppid) < 0 && errno == EDOM ? Status() : error("a refused call went through");
}

// It dies with the process that is making the attempt.
Result<pid_t> start_child(const std::function<int()>& work) {
    const pid_t parent = ::getpid();
    const pid_t child = ::fork();
    if (child == 0) {
        ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
        ::_exit(::kill(parent, 0) == 0 ? work() : 1);
    }
    TRY(checked(child, "fork"));
    return child;
}

void end_child(pid_t child) {
    ::kill(child, SIGKILL);
    ::waitpid(child, nullptr, 0);
}

// As the broker answers an open: with a descriptor that it puts into the caller.
Status answer_one_call(int listener) {
    seccomp_notif call{};
    TRY(checked(::ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call), "cannot receive a call"));
    seccomp_notif_addfd gift{.id = call.id, .srcfd = STDERR_FILENO};
    const int given = ::ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift);
    TRY(checked(given, "cannot give the caller a descriptor"));
    seccomp_notif_resp answer{.id = call.id, .val = given};
    return checked(::ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &answer), "cannot answer a call");
}

Status notification_works() {
    const Fd listener(TRY(filter_getppid(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER)));
    const pid_t caller = TRY(
        start_child([] { return ::fcntl(static_cast<int>(::syscall(SYS_getppid)), F_GETFD) < 0 ? 1 : 0; }));
    if (const Status answered = answer_one_call(listener.get()); !answered) {
        end_child(caller);
        return answered.failure();
    }
    int status = -1;
    ::waitpid(caller, &status, 0);
    return status == 0 ? Status() : error("the answer did not reach the caller");
}

Status copy_memory(long call, pid_t child) {
    // The child is a copy of this process, so it has this byte at the same address.
    static char byte = 0;
    const iovec place{&byte, 1};
    return checked(::syscall(call, child, &place, 1, &place, 1, 0), "cannot reach a child's memory");
}

Result<Fd> handle_on(pid_t child) {
    return descriptor(::syscall(SYS_pidfd_open, child, 0), "pidfd_open");
}

Status borrow_descriptor(pid_t child) {
    return checked(::syscall(SYS_pidfd_getfd, TRY(handle_on(child)).get(), STDERR_FILENO, 0), "pidfd_getfd");
}

template <typename T>
Status outcome_of(const Result<T>& result) {
    return result ? Status() : result.failure();
}

Status look_at_root() {
    struct statx details{};
    return checked(::syscall(SYS_statx, AT_FDCWD, "/", 0, STATX_INO, &details), "statx");
}

std::vector<NeededCall> try_calls() {
    std::vector<NeededCall> calls;
    const auto add = [&](NeededCall call, const std::function<Status(pid_t)>& on_child) {
        call.attempt = attempt(call.name, [&]() -> Status {
            const pid_t child = TRY(start_child(::pause));
            Status status = on_child(child);
            end_child(child);
            return status;
        });
        calls.push_back(std::move(call));
    };
    add({.name = "process_vm_readv"}, [](pid_t child) { return copy_memory(SYS_process_vm_readv, child); });
    add({.name = "process_vm_writev"}, [](pid_t child) { return copy_memory(SYS_process_vm_writev, child); });
    add({.name = "pidfd_open"}, [](pid_t child) { return outcome_of(handle_on(child)); });
    add({.name = "pidfd_getfd", .has_way_round = true}, borrow_descriptor);
    add({.name = "openat2"}, [](pid_t) { return outcome_of(open_exact(AT_FDCWD, "/")); });
    add({.name = "statx"}, [](pid_t) { return look_at_root(); });
    add({.name = "memfd_create"}, [](pid_t) { return outcome_of(memory_file("doctor", "")); });
    add({.name = "close_range"},
        [](pid_t) { return checked(::syscall(SYS_close_range, ~0U, ~0U, 0), "close_range"); });
    return calls;
}

}  // namespace

void try_confinement(LinuxFacts& facts) {
    facts.landlock = attempt("Landlock", landlock_holds);
    // Only now is the call known not to kill.
    if (facts.landlock.worked) facts.landlock_abi = static_cast<int>(landlock_abi());
    facts.seccomp = attempt("seccomp", filter_holds);
    facts.notification = attempt("seccomp", notification_works);
    facts.calls = try_calls();
}

}  // namespace cordon::doctor
