#include "proto/base/kernel.hpp"

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <atomic>

#include "proto/base/fd.hpp"

namespace cordon {
namespace {

struct NeededCall {
    std::string_view name;
    long number;
    int usual_errno;  // when every argument is -1
};

constexpr std::array<NeededCall, 8> needed_calls{{
    {"process_vm_readv", SYS_process_vm_readv, EINVAL},
    {"process_vm_writev", SYS_process_vm_writev, EINVAL},
    {"openat2", SYS_openat2, E2BIG},
    {"statx", SYS_statx, EINVAL},
    {"pidfd_open", SYS_pidfd_open, EINVAL},
    {"memfd_create", SYS_memfd_create, EINVAL},
    {"close_range", SYS_close_range, EINVAL},
    {"seccomp", SYS_seccomp, EINVAL},
}};

// Writes a byte for each step that works, since a filter may kill it at any.
void try_each_call(int progress) {
    for (const NeededCall& call : needed_calls) {
        ::syscall(call.number, -1L, -1L, -1L, -1L, -1L, -1L);
        if ((errno != call.usual_errno && errno != EFAULT) || ::write(progress, "", 1) != 1) return;
    }
    // A process can be under only one listener.
    sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    const sock_fprog program{1, &allow};
    ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &program) >= 0) {
        (void)write_all(progress, "l");
    }
}

std::string obstacle_in_filter() {
    const Result<Pipe> pipe = make_pipe();
    const pid_t pid = pipe ? ::fork() : -1;
    if (pid < 0) return os_error(broker_untried).message;
    if (pid == 0) {
        try_each_call(pipe->writer.get());
        ::_exit(0);
    }
    while (::waitpid(pid, nullptr, 0) < 0 && errno == EINTR) {
    }
    std::array<char, needed_calls.size() + 1> steps{};
    ::fcntl(pipe->reader.get(), F_SETFL, O_NONBLOCK);
    const auto done =
        static_cast<size_t>(std::max<ssize_t>(::read(pipe->reader.get(), steps.data(), steps.size()), 0));
    if (done < needed_calls.size()) return concat("a seccomp profile refuses ", needed_calls.at(done).name);
    return done < steps.size() ? "another seccomp listener is in place" : "";
}

}  // namespace

int usable_landlock_abi(int cap) {
    constexpr unsigned ask_for_version = 1;
    const long abi = ::syscall(SYS_landlock_create_ruleset, nullptr, 0, ask_for_version);
    return static_cast<int>(std::clamp<long>(abi, 0, cap));
}

bool restarts_brokered_calls() {
    // The kernel looks at the flags before the filter.
    return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER,
                     SECCOMP_FILTER_FLAG_NEW_LISTENER | restart_before_receipt, nullptr) != 0 &&
           errno == EFAULT;
}

std::string obstacle_to_broker() {
    const Fd yama(::open("/proc/sys/kernel/yama/ptrace_scope", O_RDONLY | O_CLOEXEC));
    if (yama && trim(read_all(yama.get(), 16).or_empty()) > "1") {
        return "kernel.yama.ptrace_scope is above 1, so a command's arguments cannot be read";
    }
    // Only success is remembered.
    static std::atomic<bool> is_clear = false;
    if (is_clear || ::prctl(PR_GET_SECCOMP, 0, 0, 0, 0) == 0) return {};
    std::string obstacle = obstacle_in_filter();
    is_clear = obstacle.empty();
    return obstacle;
}

}  // namespace cordon
