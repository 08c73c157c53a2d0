// The library that commands preload, so that a signal does not fail a brokered call with EINTR.
//
// Until the broker has taken a call up, the kernel lets a signal interrupt it, even a mkdir. Programs expect
// that only of calls that wait. So each handler that lacks SA_RESTART is installed with it, behind a function
// that gives EINTR back to the calls that really were waiting.
//
// It also spares the broker calls for each file that tar and npm unpack; see futimens and mkdir.
//
// It is a convenience, and no guarantee rests on it. It links no C library, so it loads under any.
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/fs.h>
#include <linux/futex.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <climits>
#include <csignal>
#include <cstdint>

#include "proto/syscalls/marks.hpp"

// NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): other libraries' names
#pragma weak dlsym
#pragma weak __errno_location
extern "C" [[gnu::weak]] int __sigaction(int, const struct sigaction*, struct sigaction*);
extern "C" [[gnu::weak]] void __tsan_init();
// NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)

namespace {

using Arguments = std::array<long, 6>;
using Sigaction = int (*)(int, const struct sigaction*, struct sigaction*);
using Mkdir = int (*)(const char*, mode_t);

std::array<std::atomic<sighandler_t>, NSIG> handlers;
std::array<std::atomic<bool>, NSIG> interrupts;  // as siginterrupt asked
std::atomic<Sigaction> next_sigaction;
std::atomic<Mkdir> next_mkdir;  // may be null

// Not through the C library, which would change errno.
long system_call(long number, long first, long second, long third, long fourth = 0, long fifth = 0,
                 long sixth = 0) {
#ifdef __x86_64__
    register long r10 asm("r10") = fourth;
    register long r8 asm("r8") = fifth;
    register long r9 asm("r9") = sixth;
    asm volatile("syscall"
                 : "+a"(number)
                 : "D"(first), "S"(second), "d"(third), "r"(r10), "r"(r8), "r"(r9)
                 : "rcx", "r11", "memory");
    return number;
#else
    register long x8 asm("x8") = number;
    register long x0 asm("x0") = first;
    register long x1 asm("x1") = second;
    register long x2 asm("x2") = third;
    register long x3 asm("x3") = fourth;
    register long x4 asm("x4") = fifth;
    register long x5 asm("x5") = sixth;
    asm volatile("svc 0" : "+r"(x0) : "r"(x8), "r"(x1), "r"(x2), "r"(x3), "r"(x4), "r"(x5) : "memory");
    return x0;
#endif
}

long address_of(const void* pointer) {
    return reinterpret_cast<long>(pointer);
}

bool is_not_ready(long fd, short events) {
    pollfd wanted{static_cast<int>(fd), events, 0};
    timespec no_time{};
    return system_call(SYS_ppoll, address_of(&wanted), 1, address_of(&no_time)) <= 0;
}

bool opens_a_fifo(long folder, long path, long flags) {
    if ((flags & (O_NONBLOCK | O_RDWR)) != 0) return false;
    struct stat status{};
    return system_call(SYS_newfstatat, folder, path, address_of(&status)) == 0 && S_ISFIFO(status.st_mode);
}

// The calls that SA_RESTART restarts, by signal(7), and whether each would have to wait.
bool would_wait(long number, const Arguments& arguments) {
    const auto [first, second, third, fourth, fifth, sixth] = arguments;
    switch (number) {
    case SYS_read:
    case SYS_readv:
    case SYS_preadv2:
    case SYS_recvfrom:
    case SYS_recvmsg:
    case SYS_recvmmsg:
    case SYS_accept:
    case SYS_accept4: return is_not_ready(first, POLLIN);
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
    case SYS_sendto:
    case SYS_sendmsg:
    case SYS_sendmmsg:
    case SYS_connect: return is_not_ready(first, POLLOUT);
#ifdef SYS_open
    case SYS_open: return opens_a_fifo(AT_FDCWD, first, second);
#endif
    case SYS_openat: return opens_a_fifo(first, second, third);
    case SYS_wait4: return (third & WNOHANG) == 0;
    case SYS_waitid: return (fourth & WNOHANG) == 0;
    case SYS_flock: return (second & (LOCK_NB | LOCK_UN)) == 0;
    case SYS_fcntl: return static_cast<int>(second) == F_SETLKW || static_cast<int>(second) == F_OFD_SETLKW;
    case SYS_futex: return (second & 0x7f) == FUTEX_WAIT || (second & 0x7f) == FUTEX_WAIT_BITSET;
    case SYS_ioctl:
        return static_cast<unsigned>(second) != FS_IOC_SETFLAGS &&
               static_cast<unsigned>(second) != FS_IOC_FSSETXATTR;
    case SYS_sendfile: return is_not_ready(first, POLLOUT) || is_not_ready(second, POLLIN);
    case SYS_tee: return is_not_ready(first, POLLIN) || is_not_ready(second, POLLOUT);
    case SYS_splice: return is_not_ready(first, POLLIN) || is_not_ready(third, POLLOUT);
    case SYS_vmsplice: return is_not_ready(first, POLLIN | POLLOUT);
    case SYS_mq_timedsend:
    case SYS_mq_timedreceive: return true;
    default: return false;
    }
}

constexpr long restart = LONG_MIN;

int socket_option(long fd, int name) {
    int value = -1;
    socklen_t size = sizeof value;
    system_call(SYS_getsockopt, fd, SOL_SOCKET, name, address_of(&value), address_of(&size));
    return value;
}

// No poll shows whether another unix socket's queue has room, so the call is made once without waiting.
long try_unix_socket(long number, Arguments arguments) {
    const long fd = arguments[0];
    if (socket_option(fd, SO_DOMAIN) != AF_UNIX) return restart;
    const long mode = system_call(SYS_fcntl, fd, F_GETFL, 0);
    long& flags = number == SYS_sendmsg ? arguments[2] : arguments[3];
    const bool connects = number == SYS_connect;
    if ((mode & O_NONBLOCK) != 0 ||
        (!connects && ((flags & MSG_DONTWAIT) != 0 || socket_option(fd, SO_TYPE) == SOCK_STREAM)))
        return restart;
    flags |= MSG_DONTWAIT;
    if (connects) system_call(SYS_fcntl, fd, F_SETFL, mode | O_NONBLOCK);
    const long result =
        system_call(number, fd, arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
    if (connects) system_call(SYS_fcntl, fd, F_SETFL, mode);
    return result == -EAGAIN ? -EINTR : result;
}

// What the call is to return, or `restart`.
long outcome_of(long number, const Arguments& arguments) {
    const bool has_peer = number == SYS_connect || number == SYS_sendto || number == SYS_sendmsg;
    const long tried = has_peer ? try_unix_socket(number, arguments) : restart;
    return tried == restart && would_wait(number, arguments) ? -EINTR : tried;
}

// To restart a call, the kernel has pointed the thread back at the instruction that makes it.
// NOLINTBEGIN(performance-no-int-to-ptr)
void interrupt_if_waiting(mcontext_t& thread) {
#ifdef __x86_64__
    auto& saved = thread.gregs;
    // That instruction leaves the address after it in RCX.
    if (saved[REG_RCX] != saved[REG_RIP] + 2) return;
    const auto* code = reinterpret_cast<const uint8_t*>(saved[REG_RIP]);
    if (code[0] != 0x0f || code[1] != 0x05) return;
    const long outcome = outcome_of(saved[REG_RAX], {saved[REG_RDI], saved[REG_RSI], saved[REG_RDX],
                                                     saved[REG_R10], saved[REG_R8], saved[REG_R9]});
    if (outcome == restart) return;
    saved[REG_RAX] = outcome;
    saved[REG_RIP] += 2;
#else
    constexpr uint32_t supervisor_call = 0xd4000001;
    const auto saved = [&](size_t index) { return static_cast<long>(thread.regs[index]); };
    if (*reinterpret_cast<const uint32_t*>(thread.pc) != supervisor_call) return;
    const long outcome = outcome_of(saved(8), {saved(0), saved(1), saved(2), saved(3), saved(4), saved(5)});
    if (outcome == restart) return;
    thread.regs[0] = static_cast<uint64_t>(outcome);
    thread.pc += 4;
#endif
}
// NOLINTEND(performance-no-int-to-ptr)

void run_plain_handler(int number, siginfo_t* /*details*/, void* context) {
    interrupt_if_waiting(static_cast<ucontext_t*>(context)->uc_mcontext);
    handlers[static_cast<size_t>(number)].load()(number);
}

void run_handler_with_details(int number, siginfo_t* details, void* context) {
    interrupt_if_waiting(static_cast<ucontext_t*>(context)->uc_mcontext);
    struct sigaction asked{};
    asked.sa_handler = handlers[static_cast<size_t>(number)];
    asked.sa_sigaction(number, details, context);
}

// The others come from the thread's own doing, and so never while a call waits for the broker.
bool can_come_at_any_time(int number) {
    constexpr uint32_t synchronous = 1U << SIGSEGV | 1U << SIGBUS | 1U << SIGILL | 1U << SIGFPE |
                                     1U << SIGTRAP | 1U << SIGSYS | 1U << SIGTTIN | 1U << SIGTTOU;
    return number >= 32 || (synchronous >> number & 1U) == 0;
}

// Before glibc 2.34, only some programs have dlsym.
[[gnu::constructor]] void find_next_functions() {
    void* found = &dlsym != nullptr ? dlsym(RTLD_NEXT, "sigaction") : nullptr;
    next_sigaction = found != nullptr ? reinterpret_cast<Sigaction>(found) : __sigaction;
    if (found != nullptr) next_mkdir = reinterpret_cast<Mkdir>(dlsym(RTLD_NEXT, "mkdir"));
}

int set_action(int number, const struct sigaction* wanted, struct sigaction* before) {
    // Another library's constructor can come before ours.
    if (next_sigaction == nullptr) find_next_functions();
    // ThreadSanitizer calls handlers late, with a copy of the context.
    if (number <= 0 || number >= NSIG || &__tsan_init != nullptr)
        return next_sigaction.load()(number, wanted, before);

    std::atomic<sighandler_t>& handler = handlers[static_cast<size_t>(number)];
    const sighandler_t earlier = handler;
    struct sigaction restarting{};
    if (wanted != nullptr && (wanted->sa_flags & SA_RESTART) == 0 && wanted->sa_handler != SIG_DFL &&
        wanted->sa_handler != SIG_IGN && can_come_at_any_time(number)) {
        restarting = *wanted;
        restarting.sa_flags |= SA_RESTART | SA_SIGINFO;
        // One of ours can come back from a program that has asked the kernel itself.
        if (wanted->sa_sigaction != run_plain_handler && wanted->sa_sigaction != run_handler_with_details) {
            handler = wanted->sa_handler;
            restarting.sa_sigaction =
                (wanted->sa_flags & SA_SIGINFO) != 0 ? run_handler_with_details : run_plain_handler;
        }
        wanted = &restarting;
    }
    const int result = next_sigaction.load()(number, wanted, before);
    if (result != 0 || before == nullptr) return result;
    const bool was_plain = before->sa_sigaction == run_plain_handler;
    if (was_plain || before->sa_sigaction == run_handler_with_details) {
        before->sa_flags &= ~(SA_RESTART | (was_plain ? SA_SIGINFO : 0));
        before->sa_handler = earlier;
    }
    return 0;
}

sighandler_t set_handler(int number, sighandler_t handler, unsigned flags) {
    struct sigaction wanted{};
    struct sigaction before{};
    wanted.sa_handler = handler;
    wanted.sa_flags = static_cast<int>(flags);
    return handler != SIG_ERR && set_action(number, &wanted, &before) == 0 ? before.sa_handler : SIG_ERR;
}

// The broker can see a path otherwise: a mount may stand in for a removed name, a working folder or a link in
// /proc may be from before a name was held, and /dev/shm may be elsewhere.
bool is_plainly_a_folder(const char* path) {
    struct statx found{};
    if (system_call(SYS_statx, AT_FDCWD, address_of(path), AT_SYMLINK_NOFOLLOW, STATX_TYPE,
                    address_of(&found)) != 0) {
        return false;
    }
    const auto starts_with = [&](const char* start) {
        for (const char* at = path; *start != '\0' && *at == *start; ++at) ++start;
        return *start == '\0';
    };
    return S_ISDIR(found.stx_mode) && (found.stx_attributes & STATX_ATTR_MOUNT_ROOT) == 0 &&
           starts_with("/") && !starts_with("/dev/") && !starts_with("/proc/");
}

}  // namespace

// The C library's other ways to set a handler do not go through its own sigaction.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern "C" {

int sigaction(int number, const struct sigaction* wanted, struct sigaction* before) noexcept {
    return set_action(number, wanted, before);
}

sighandler_t signal(int number, sighandler_t handler) noexcept {
    const bool restarts = number <= 0 || number >= NSIG || !interrupts[static_cast<size_t>(number)];
    return set_handler(number, handler, restarts ? SA_RESTART : 0);
}

// What `signal` means in a program that is compiled as strict C.
sighandler_t __sysv_signal(int number, sighandler_t handler) noexcept {
    return set_handler(number, handler, SA_RESETHAND | SA_NODEFER);
}

int siginterrupt(int number, int wanted) noexcept {
    struct sigaction action{};
    if (set_action(number, nullptr, &action) != 0) return -1;
    interrupts[static_cast<size_t>(number)] = wanted != 0;
    action.sa_flags = wanted != 0 ? action.sa_flags & ~SA_RESTART : action.sa_flags | SA_RESTART;
    return set_action(number, &action, nullptr);
}

// The times of any other file go by the broker, so that undo knows the change for the command's.
int futimens(int file, const timespec* times) noexcept {
    const long mode = system_call(SYS_fcntl, file, F_GETFL, 0);
    const long mark =
        mode >= 0 && (mode & (O_WRONLY | O_RDWR)) != 0 ? long{cordon::being_written_mark} << 32U : 0;
    const long result = file < 0 ? -EBADF : system_call(SYS_utimensat, mark | file, 0, address_of(times));
    if (result != 0) errno = static_cast<int>(-result);
    return result != 0 ? -1 : 0;
}

// npm makes each file's folders again.
int mkdir(const char* path, mode_t mode) noexcept {
    const bool is_there = is_plainly_a_folder(path);
    if (!is_there && next_mkdir != nullptr) return next_mkdir.load()(path, mode);
    const long result = is_there ? -EEXIST : system_call(SYS_mkdirat, AT_FDCWD, address_of(path), mode);
    if (result != 0) errno = static_cast<int>(-result);
    return result != 0 ? -1 : 0;
}
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name,bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
