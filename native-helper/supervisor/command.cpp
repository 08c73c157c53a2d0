#include "native-helper/supervisor/command.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>

#include "native-helper/confine.hpp"
#include "native-helper/executable.hpp"
#include "native-helper/landlock.hpp"
#include "native-helper/seccomp/rules.hpp"
#include "native-helper/supervisor/renamer.hpp"
#include "native-helper/supervisor/resources.hpp"

namespace cordon::helper {
namespace {

// The child shares this memory until it execs, so it can report without a syscall, whatever the filter.
struct Child {
    const control::Request* request;
    int terminal;
    int cgroup;
    bool is_confined;
    Confinement* confinement;
    Executable* executable;
    int listener_channel;  // negative unless renames are to be diverted
    Launch launch;
    std::optional<Error> failure;
    bool reached_exec;
};

void restore_signals(uint64_t ignored) {
    // glibc's posix_spawn leaves its two internal signals ignored, and libc will not reset those.
    const std::array<uint64_t, 4> default_action{};
    for (const int internal : {32, 33}) {
        ::syscall(SYS_rt_sigaction, internal, &default_action, nullptr, sizeof(uint64_t));
    }
    for (int number = 1; number <= 64; ++number) {
        if ((ignored >> static_cast<unsigned>(number - 1) & 1U) != 0) (void)::signal(number, SIG_IGN);
    }
    sigset_t none;
    ::sigemptyset(&none);
    ::sigprocmask(SIG_SETMASK, &none, nullptr);
}

Status enter(Child& child) {
    if (::setpgid(0, 0) != 0) return os_error("cannot make a process group");
    if (child.terminal >= 0 && ::tcsetpgrp(child.terminal, ::getpid()) != 0) {
        return os_error("cannot take the terminal");
    }
    if (::chdir(child.request->folder.c_str()) != 0) {
        return os_error("cannot enter ", quote(child.request->folder));
    }
    ::umask(child.request->umask);
    TRY(take_callers_share(*child.request, child.cgroup));
    if (child.listener_channel >= 0) {
        // Where another listener is already in place, the result lists the gap.
        if (const Result<Fd> listener = divert_renames()) {
            TRY(control::send(child.listener_channel, control::Type::ready, 0, {},
                              std::array{listener->get()}));
            child.launch.layers |= control::renames_diverted;
        }
    }
    restore_signals(child.request->ignored_signals);
    if (!child.is_confined) return hand_over(*child.confinement);
    if (std::optional<Failure> failure = confine(*child.confinement, child.launch.layers)) {
        return failure->error;
    }
    return {};
}

int child_main(void* shared) {
    Child& child = *static_cast<Child*>(shared);
    const Status entered = enter(child);
    if (entered) {
        child.reached_exec = true;
        child.launch.exec_errno = child.executable->exec();
    } else {
        child.failure = entered.failure();
    }
    ::_exit(1);
}

// Through /proc/self/fd such a file is reached on the host's own mount, which may be writable.
bool is_read_only_file(const FdMapping& descriptor) {
    struct stat status{};
    return ::fstat(descriptor.from, &status) == 0 && S_ISREG(status.st_mode) &&
           (::fcntl(descriptor.from, F_GETFL) & (O_WRONLY | O_RDWR)) == 0;
}

// Returns the control::Layer bits that the plan alone decides.
Result<uint32_t> plan_layers(const HelperPolicy& policy, Confinement& confinement) {
    const int abi = landlock::usable_abi(policy.landlock_abi_cap);
    if (abi == 0 && !policy.best_effort) return error("this kernel offers no Landlock");

    seccomp::Surroundings surroundings;
    surroundings.sockets = policy.sockets;
    surroundings.supervisors = {1, static_cast<uint32_t>(::getpid())};
    surroundings.has_other_runs = !confinement.keeps_signals_in;
    surroundings.truncation_unguarded = abi < landlock::first_abi_with_truncate &&
                                        std::ranges::any_of(confinement.descriptors, is_read_only_file);
    confinement.filter = TRY(seccomp::build_filter(policy.syscalls, surroundings, native_architecture));
    confinement.allow = policy.allow;
    confinement.landlock_abi = abi;
    confinement.mounts_hide_the_rest = true;
    return surroundings.truncation_unguarded ? uint32_t{control::truncate_refused} : 0U;
}

}  // namespace

Result<Launch> launch_command(const HelperPolicy* policy, const control::Request& request,
                              std::vector<FdMapping> descriptors, int terminal, int cgroup) {
    Confinement confinement;
    confinement.descriptors = std::move(descriptors);
    confinement.resource_limits = TRY(resource_limits_for(request));
    confinement.keeps_signals_in = !request.may_signal_other_runs;
    const uint32_t planned = policy != nullptr ? TRY(plan_layers(*policy, confinement)) : 0;
    const int abi = confinement.landlock_abi;
    Executable executable(request.argv, request.environment);

    control::ChannelPair handover;
    if (abi == 1) handover = TRY(control::make_channel());
    Child child{&request,           terminal, cgroup, policy != nullptr, &confinement, &executable,
                handover.far.get(), {},       {}};
    alignas(16) static std::array<char, size_t{128} * 1024> stack;
    const pid_t pid = ::clone(child_main, stack.end(), CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    if (pid < 0) return os_error("cannot fork");
    if (child.failure) return *child.failure;
    if (!child.reached_exec) return error("the command was killed before it could start");
    child.launch.pid = pid;
    child.launch.landlock_abi = abi;
    child.launch.layers |= planned;
    if ((child.launch.layers & control::renames_diverted) != 0) {
        std::optional<control::Message> handed = TRY(control::receive(handover.near.get()));
        if (handed && !handed->fds.empty()) child.launch.rename_listener = std::move(handed->fds.front());
    }
    return std::move(child.launch);
}

}  // namespace cordon::helper
