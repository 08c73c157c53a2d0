#include "native-helper/supervisor/supervisor.hpp"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <csignal>

#include "native-helper/confine/capabilities.hpp"
#include "native-helper/confine/landlock.hpp"
#include "native-helper/supervisor/children.hpp"
#include "native-helper/supervisor/events.hpp"
#include "native-helper/supervisor/reaper.hpp"
#include "proto/base/scratch.hpp"

namespace cordon::helper {
namespace {

using control::channel_fd;
using control::Type;

Result<Fd> open_own(const char* path) {
    Fd fd(::open(path, O_RDONLY | O_CLOEXEC));
    if (!fd) return os_error("cannot open ", path);
    return fd;
}

Status announce() {
    const Fd mounts = TRY(open_own("/proc/self/ns/mnt"));
    const Fd network = TRY(open_own("/proc/self/ns/net"));
    // From here on no command can read this process's memory or descriptors.
    if (::prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) != 0) return os_error("cannot become non-dumpable");
    return control::send(channel_fd, Type::ready, 0, {}, std::array{mounts.get(), network.get()});
}

void hand_out_socket(uint32_t kind, int channel) {
    const Fd created(
        ::socket(static_cast<uint16_t>(kind),
                 static_cast<int>(kind >> control::socket_type_shift) | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    // It only ever meets the loopback. Where BBR is the default, pacing would cost more than the relaying.
    constexpr std::string_view unpaced = "reno";
    if (created) ::setsockopt(created.get(), IPPROTO_TCP, TCP_CONGESTION, unpaced.data(), unpaced.size());
    const std::array passed{created.get()};
    (void)control::send(channel, Type::socket, created ? 0 : errno, {},
                        std::span(passed).first(created ? 1 : 0));
}

class Supervisor {
public:
    explicit Supervisor(const Setting& setting) : setting_(&setting) {}

    Status serve(Events& events) {
        for (;;) {
            std::vector<pollfd> channel{{channel_fd, POLLIN, 0}};
            TRY(events.wait(channel, has_orphans_ ? patience_while_killing_ms : -1));
            reap();
            if (channel.front().revents == 0) {
                // Not while a command lives, which could get at it or be short of a process for it.
                if (more_will_come_ && reapers_.empty() && !has_orphans_) (void)fork_reaper();
                continue;
            }
            std::optional<control::Message> message = TRY(control::receive(channel_fd));
            if (!message) return {};
            if (message->type == Type::make_socket && message->fds.size() == 1) {
                hand_out_socket(static_cast<uint32_t>(message->number), message->fds.front().get());
            } else if (message->type == Type::run && message->fds.size() >= 2) {
                more_will_come_ = message->number != 0;
                start_run(message->fds);
            } else if (message->type == Type::run && message->fds.empty()) {
                (void)fork_reaper();
            } else {
                return error("unexpected control message");
            }
        }
    }

    // What pid 1 does by exiting.
    void end_all() const {
        for (const pid_t reaper : reapers_) {
            // Its commands go first, or they would have time to complain that their broker is gone.
            int status = 0;
            ::kill(reaper, SIGSTOP);
            if (::waitpid(reaper, &status, WUNTRACED) != reaper || !is_stopped(status)) continue;
            if (!is_childless(reaper)) kill_descendants(setting_->proc, reaper);
            ::kill(reaper, SIGKILL);
            ::waitpid(reaper, nullptr, 0);
        }
        for (pid_t reaped = 0; (reaped = ::waitpid(-1, nullptr, __WALL | WNOHANG)) >= 0;) {
            if (reaped > 0) continue;
            kill_descendants(setting_->proc, ::getpid());
            ::usleep(500);
        }
    }

private:
    // As one is that was about to exit, and looking for descendants means reading all of /proc.
    bool is_childless(pid_t reaper) const {
        const std::string path = concat(reaper, "/task/", reaper, "/children");
        const Fd children(::openat(setting_->proc, path.c_str(), O_RDONLY | O_CLOEXEC));
        char first = 0;
        return ::read(children.get(), &first, 1) == 0;
    }

    // It takes the next run. `unwanted` are ours, and it is not to have copies.
    Status fork_reaper(std::span<const Fd> unwanted = {}) {
        waiting_reaper_.reset();
        control::ChannelPair pair = TRY(control::make_channel());
        const pid_t pid = ::fork();
        if (pid < 0) return os_error("cannot fork");
        if (pid == 0) {
            ::close(channel_fd);
            pair.near.reset();
            for (const Fd& each : unwanted) ::close(each.get());
            serve_run(*setting_, std::move(pair.far), more_will_come_);
        }
        reapers_.push_back(pid);
        waiting_reaper_ = std::move(pair.near);
        return {};
    }

    void start_run(const std::vector<Fd>& fds) {
        std::vector<int> passed;
        std::ranges::transform(fds, std::back_inserter(passed), &Fd::get);
        const auto pass_on = [&] { return control::send(waiting_reaper_.get(), Type::run, 0, {}, passed); };
        if (!waiting_reaper_ || !pass_on()) {
            Status started = fork_reaper(fds);
            if (started) started = pass_on();
            if (!started) (void)control::send(fds.front().get(), Type::failed, 0, started.failure().message);
        }
        waiting_reaper_.reset();
    }

    // Unless Landlock keeps its signals in, a command can stop its reaper, or kill it and so become ours.
    void reap() {
        int status = 0;
        for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0;) {
            if (is_stopped(status)) {
                ::kill(pid, SIGCONT);
            } else if (std::erase(reapers_, pid) > 0 && status != 0) {
                has_orphans_ = true;
            }
        }
        if (has_orphans_) has_orphans_ = kill_descendants(setting_->proc, ::getpid(), reapers_);
    }

    const Setting* setting_;
    std::vector<pid_t> reapers_;
    Fd waiting_reaper_;  // the channel to one that has no run yet
    bool more_will_come_ = false;
    bool has_orphans_ = false;
};

// The helper's policy is on the first line, and the broker's on the second if there is one.
Result<Setting> read_setting(std::string_view text) {
    const std::vector<std::string_view> lines = split(text, '\n');
    Setting setting;
    setting.policy = TRY(parse_helper_policy(lines.empty() ? "" : lines.front(), "the sandbox's policy"));
    if (!setting.policy->deny.empty()) return error("a supervisor cannot enforce denials; the mounts must");
    if (lines.size() < 2) return setting;
    setting.broker = TRY(parse_broker_policy(lines[1]));
    setting.created = TRY(broker::CreatedInside::create());
    return setting;
}

// For a supervisor that is not pid 1.
Status live_among_hosts_processes(const Setting& setting) {
    if (!setting.broker || !setting.broker->mode.guards() || setting.broker->mode.has_own_processes() ||
        usable_landlock_abi(setting.policy->landlock_abi_cap) < 2) {
        return error("--supervise needs to be pid 1 of a sandbox, or else Landlock ABI 2 and a broker");
    }
    std::array<char, 16> own{};
    if (::readlink("/proc/self", own.data(), own.size() - 1) < 0 || own.data() != concat(::getpid())) {
        return error("/proc is missing, or shows another pid namespace");
    }
    TRY(drop_capabilities());
    // The brokers connect for the commands. It is by a filter that cordond knows them from its owner.
    sock_filter allow{BPF_RET | BPF_K, 0, 0, SECCOMP_RET_ALLOW};
    const sock_fprog mark{1, &allow};
    if (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &mark, 0, 0) != 0) {
        return os_error("cannot install a seccomp filter");
    }
    ::umask(077);
    return {};
}

Status serve(Confining confining) {
    const bool confines = confining == Confining::yes;
    const bool is_first = ::getpid() == 1;
    const std::string input = confines ? TRY(read_all(control::policy_fd, control::policy_limit)) : "";
    if (::prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0) return os_error("cannot become a reaper");
    // The engine's last resort is to kill bwrap. Any other supervisor must live on, to end the tree.
    if (is_first && ::prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) != 0) return os_error("cannot watch bwrap");
    // bwrap's stderr leads to the engine, and is wanted only for bwrap's own complaints.
    if (::dup2(STDOUT_FILENO, STDERR_FILENO) < 0 ||
        !close_descriptors_except(std::array{0, 1, 2, channel_fd})) {
        return os_error("cannot close descriptors");
    }
    // Opened now, since the policy may hide it.
    const Fd proc = TRY(open_own("/proc"));
    Events events = TRY(Events::create());
    // Early where it can be, so that the mounts are made while the policy is parsed.
    if (is_first) TRY(announce());

    Setting setting = confines ? TRY(read_setting(input)) : Setting();
    setting.supervisor = ::getpid();
    setting.proc = proc.get();
    if (confines && !is_first) TRY(live_among_hosts_processes(setting));
    const std::string scratch_path = setting.broker ? setting.broker->scratch : "";
    const Fd scratch = scratch_path.empty() ? Fd() : TRY(make_scratch(scratch_path));

    Supervisor supervisor(setting);
    Status served = is_first ? Status() : announce();
    if (served) served = supervisor.serve(events);
    if (!is_first) supervisor.end_all();
    if (scratch) remove_scratch(scratch_path, scratch);
    return served;
}

}  // namespace

int supervise(Confining confining) {
    const Status served = serve(confining);
    if (served) return 0;
    if (!control::send(channel_fd, Type::failed, 0, served.failure().message)) {
        (void)write_all(STDERR_FILENO, concat("sandbox-helper: ", served.failure().message, "\n"));
    }
    return 1;
}

}  // namespace cordon::helper
