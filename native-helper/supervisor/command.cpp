#include "native-helper/supervisor/command.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <csignal>

#include "native-helper/broker/core/calls.hpp"
#include "native-helper/confine/confine.hpp"
#include "native-helper/confine/landlock.hpp"
#include "native-helper/confine/seccomp/rules.hpp"
#include "native-helper/executable.hpp"
#include "proto/base/passing.hpp"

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

// Returns the filter's verdicts.
Result<std::vector<seccomp::Verdict>> plan_layers(const Setting& setting, std::optional<Filter> filter,
                                                  Confinement& confinement, uint32_t& layers) {
    const HelperPolicy& policy = *setting.policy;
    const int abi = usable_landlock_abi(policy.landlock_abi_cap);
    if (abi == 0 && (!policy.best_effort || setting.broker)) return error("this kernel offers no Landlock");

    const bool truncation_unguarded = abi < landlock::first_abi_with_truncate &&
                                      !(setting.broker && setting.broker->mode.guards()) &&
                                      std::ranges::any_of(confinement.descriptors, is_read_only_file);
    if (truncation_unguarded) layers |= control::truncate_refused;
    if (!filter || filter->keeps_signals_in != confinement.keeps_signals_in ||
        filter->truncation_unguarded != truncation_unguarded) {
        filter = TRY(make_filter(setting, confinement.keeps_signals_in, truncation_unguarded));
    }
    confinement.filter = std::move(filter->program);
    confinement.handover_key = filter->handover_key;
    confinement.allow = policy.allow;
    confinement.landlock_abi = abi;
    confinement.mounts_hide_the_rest = !setting.broker || setting.broker->mode.has_own_mounts();
    return std::move(filter->verdicts);
}

// A command that gets no PATH is meant to have next to no variables. One that is started from another sandbox
// brings that one's entry along.
std::vector<std::string> with_preload(std::vector<std::string> environment, const Setting& setting) {
    constexpr std::string_view name = "LD_PRELOAD=";
    const auto find = [&](std::string_view start) {
        return std::ranges::find_if(environment,
                                    [&](const std::string& entry) { return entry.starts_with(start); });
    };
    const bool preloads =
        setting.broker && setting.broker->mode.preloads() && find("PATH=") != environment.end();
    const auto given = find(name);
    if (given == environment.end()) {
        if (preloads) environment.push_back(concat(name, preloaded_library));
        return environment;
    }
    std::vector<std::string_view> libraries = split(std::string_view(*given).substr(name.size()), ':');
    if (std::erase(libraries, preloaded_library) == 0 && !preloads) return environment;
    if (preloads) libraries.push_back(preloaded_library);
    *given = concat(name, join(libraries, ":"));
    return environment;
}

Result<control::ChannelPair> prepare_handover(Confinement& confinement) {
    control::ChannelPair pair = TRY(control::make_channel());
    confinement.handover = 3;
    while (std::ranges::count(confinement.descriptors, confinement.handover, &FdMapping::to) > 0) {
        ++confinement.handover;
    }
    confinement.descriptors.push_back({pair.far.get(), confinement.handover});
    return pair;
}

}  // namespace

Result<Filter> make_filter(const Setting& setting, bool keeps_signals_in, bool truncation_unguarded) {
    const HelperPolicy& policy = *setting.policy;
    Filter filter{keeps_signals_in, truncation_unguarded};
    seccomp::Surroundings surroundings;
    surroundings.sockets = policy.sockets;
    surroundings.supervisors = {static_cast<uint32_t>(setting.supervisor), static_cast<uint32_t>(::getpid())};
    surroundings.has_other_runs = !keeps_signals_in;
    surroundings.truncation_unguarded = truncation_unguarded;
    if (::getuid() == ::geteuid() && ::getgid() == ::getegid()) surroundings.ids = {::getuid(), ::getgid()};
    if (const std::optional<BrokerPolicy>& broker = setting.broker) {
        const bool is_scoped = keeps_signals_in && usable_landlock_abi(policy.landlock_abi_cap) >=
                                                       landlock::first_abi_with_scopes;
        surroundings.shares_processes = !broker->mode.has_own_processes();
        surroundings.signals_unscoped = surroundings.shares_processes && !is_scoped;
        surroundings.shares_network = broker->mode.confines_hosts_network();
        surroundings.shares_devices_and_ipc = !broker->mode.has_own_mounts();
        surroundings.diversions = broker::diversions(broker->mode, is_scoped);
        surroundings.broker_guards = broker->mode.guards();
        surroundings.mounts_bound_times = broker->mode.has_own_mounts() && broker->mode.preloads();
        if (::getrandom(&filter.handover_key, sizeof filter.handover_key, 0) < 0)
            return os_error("getrandom");
        surroundings.handover_key = filter.handover_key |= 1U;
    }
    filter.verdicts = TRY(seccomp::decide_calls(policy.syscalls, surroundings, native_architecture));
    filter.program = seccomp::compile(filter.verdicts, native_architecture);
    return filter;
}

Result<Launch> launch_command(const Setting& setting, const control::Request& request, Equipment equipment) {
    Confinement confinement;
    confinement.descriptors = std::move(equipment.descriptors);
    const ProcessLimit process_limit = TRY(
        process_limit_for(request, !setting.broker || setting.broker->mode.has_own_mounts(), setting.proc));
    confinement.resource_limits = TRY(resource_limits_for(request, process_limit));
    confinement.keeps_signals_in = !request.may_signal_other_runs;
    std::vector<std::string> argv = request.argv;
    Fd own_program;
    if (request.is_helper && !argv.front().empty() && setting.broker &&
        !setting.broker->mode.has_own_mounts()) {
        // Not by its name, which an upgrade may have given to another release.
        argv.front() = "/proc/self/exe";
        own_program.reset(::open(argv.front().c_str(), O_PATH | O_CLOEXEC));
        if (!own_program) return os_error("cannot find the helper");
        confinement.program = own_program.get();
    }
    Executable executable(std::move(argv), with_preload(request.environment, setting));
    Child child{&request,
                equipment.terminal,
                equipment.cgroup,
                setting.policy.has_value(),
                &confinement,
                &executable,
                {},
                {}};

    std::vector<seccomp::Verdict> verdicts;
    if (setting.policy) {
        verdicts = TRY(plan_layers(setting, std::move(equipment.filter), confinement, child.launch.layers));
    }
    control::ChannelPair handover;
    if (equipment.broker != nullptr) {
        for (const FdMapping& each : confinement.descriptors) equipment.broker->note_handed(each.from);
        TRY(confine_broker(confinement, *setting.broker, setting.proc));
        handover = TRY(prepare_handover(confinement));
    }
    alignas(16) static std::array<char, size_t{128} * 1024> stack;
    const pid_t pid = ::clone(child_main, stack.end(), CLONE_VM | CLONE_VFORK | SIGCHLD, &child);
    if (pid < 0) return os_error("cannot fork");
    if (child.failure) return *child.failure;
    if (!child.reached_exec) return error("the command was killed before it could start");
    child.launch.pid = pid;
    child.launch.process_limit = process_limit;
    child.launch.landlock_abi = confinement.landlock_abi;
    if (equipment.broker == nullptr) return child.launch;

    std::array<char, 1> byte{};
    std::vector<Fd> listener;
    TRY(receive_passed(handover.near.get(), byte, listener, MSG_DONTWAIT));
    if (listener.size() != 1) return error("the command's listener did not arrive");
    equipment.broker->attach(std::move(listener.front()), std::move(verdicts));
    return child.launch;
}

}  // namespace cordon::helper
