#include "native-helper/supervisor/reaper.hpp"

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <csignal>

#include "native-helper/broker/core/turn.hpp"
#include "native-helper/confine/landlock.hpp"
#include "native-helper/supervisor/children.hpp"
#include "native-helper/supervisor/events.hpp"
#include "native-helper/supervisor/gauges.hpp"
#include "native-helper/supervisor/leftovers.hpp"
#include "native-helper/supervisor/terminal.hpp"

namespace cordon::helper {
namespace {

using control::Type;

// Of the processes that have ended and were waited for.
std::string usage_so_far(uint64_t private_bytes) {
    rusage usage{};
    ::getrusage(RUSAGE_CHILDREN, &usage);
    const auto microseconds = [](const timeval& time) { return time.tv_sec * 1'000'000 + time.tv_usec; };
    return concat(microseconds(usage.ru_utime) + microseconds(usage.ru_stime), " ",
                  (static_cast<uint64_t>(usage.ru_maxrss) * 1024) + private_bytes);
}

// They count towards the command's limit.
size_t threads_to_spare(ProcessLimit limit) {
    return limit.most == 0 ? SIZE_MAX : limit.most / 64;
}

class Reaper {
public:
    explicit Reaper(const Setting& setting) : setting_(&setting) {}

    // All that needs no run, and so can be done before there is one.
    Status prepare(bool expects_other_runs) {
        if (::setsid() < 0 || ::prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0) {
            return os_error("cannot become the run's reaper");
        }
        events_ = TRY(Events::create());
        // A supervisor that is not pid 1 takes nothing along if it is killed. This wakes `watch`.
        if (::prctl(PR_SET_PDEATHSIG, SIGCHLD, 0, 0, 0) != 0) return os_error("cannot watch the supervisor");
        if (setting_->policy) filter_ = TRY(make_filter(*setting_, !expects_other_runs, false));
        return {};
    }

    Status start(int channel, std::vector<Fd> fds) {
        channel_ = channel;
        const std::string bytes = TRY(read_all(fds[1].get(), control::request_limit));
        const control::Request request = TRY(control::decode_request(bytes));
        if (request.argv.empty()) return error("a run request lacks its command");
        if (request.passed_fds.size() + (request.has_cgroup ? 3 : 2) + (request.has_lock ? 1 : 0) !=
                fds.size() ||
            request.has_lock != setting_->broker.has_value()) {
            return error("a run request lacks its descriptors");
        }
        if (request.has_lock) {
            TRY(become_broker(std::move(fds.back())));
            fds.pop_back();
        }

        std::vector<FdMapping> descriptors;
        descriptors.reserve(request.passed_fds.size() + request.terminal_fds.size());
        for (size_t i = 0; i < request.passed_fds.size(); ++i) {
            descriptors.push_back({fds[i + 2].get(), request.passed_fds[i]});
        }
        if (!request.terminal_size.empty()) terminal_ = TRY(open_terminal(request));
        for (const int number : request.terminal_fds) descriptors.push_back({terminal_.slave.get(), number});

        gauges_ = Gauges(request, channel_, setting_->proc);
        const Launch launch = TRY(launch_command(
            *setting_, request,
            {std::move(descriptors), terminal_.slave.get(), request.has_cgroup ? fds.back().get() : -1,
             broker_ ? &*broker_ : nullptr, std::move(filter_)}));
        // A pipe must close when the command closes it.
        fds.clear();

        gauges_.watch_processes(launch.process_limit);
        if (broker_)
            broker_->allow_crew(threads_to_spare(launch.process_limit), [this] { gauges_.sample(); });
        group_ = launch.pid;
        running_ = launch.exec_errno == 0;
        const Fd master = std::move(terminal_.master);
        const std::array passed{master.get()};
        TRY(control::send(channel_, Type::started, static_cast<int32_t>(launch.layers),
                          concat(launch.landlock_abi), std::span(passed).first(master ? 1 : 0)));
        return running_ ? Status() : control::send(channel_, Type::exec_failed, launch.exec_errno);
    }

    // Whether it saw the whole tree end.
    bool watch() {
        std::vector<pollfd> watched;
        for (bool children_changed = true; !children_changed || reap();) {
            if (children_changed && ::getppid() != setting_->supervisor) ending_ = true;
            if (ending_) kill_descendants(setting_->proc, ::getpid());
            watched.assign(1, {ending_ ? -1 : channel_, POLLIN, 0});
            if (broker_ && !ending_) broker_->watch(watched);
            const Result<bool> changed = wait(watched);
            if (!changed) return false;
            // Before the broker's turn, which may be to remove the file that has filled a folder.
            if (!ending_) take_stock();
            children_changed = *changed || ending_;

            if (watched.size() > 1) broker_->serve(std::span(watched).subspan(1));
            if (watched.front().revents != 0) obey();
        }
        if (broker_) broker_->flush(false);
        return true;
    }

private:
    Result<bool> wait(std::vector<pollfd>& watched) {
        const int patience = patience_ms();
        // From then on no call is served.
        if (ending_) return events_.wait(watched, patience);
        const broker::Pause for_the_crew;
        return events_.wait(watched, patience);
    }

    int patience_ms() const {
        if (ending_) return patience_while_killing_ms;
        const int own =
            leftovers_ ? std::min(gauges_.patience_ms(), Leftovers::interval_ms) : gauges_.patience_ms();
        const int brokers = broker_ ? broker_->patience_ms() : -1;
        return brokers >= 0 ? std::min(own, brokers) : own;
    }

    void take_stock() {
        gauges_.sample();
        ending_ = gauges_.is_out_of_bounds();
        const std::optional<std::string> names = leftovers_ ? leftovers_->overstaying() : std::nullopt;
        if (!names) return;
        leftovers_.reset();
        (void)control::send(channel_, Type::lingering, 0, *names);
    }

    Status become_broker(Fd lock) {
        rlimit descriptors{};
        ::getrlimit(RLIMIT_NOFILE, &descriptors);
        descriptors.rlim_cur = descriptors.rlim_max;
        if (::setrlimit(RLIMIT_NOFILE, &descriptors) != 0 || ::fchdir(setting_->proc) != 0) {
            return os_error("cannot start the broker");
        }
        broker_.emplace(*setting_->broker, setting_->created, channel_,
                        TRY(broker::Lock::over(std::move(lock), setting_->broker->lock_ranges)),
                        usable_landlock_abi(setting_->policy->landlock_abi_cap), setting_->supervisor);
        return {};
    }

    // Whether any process is left.
    bool reap() {
        std::optional<int> exit_status;
        int status = 0;
        pid_t pid = 0;
        while ((pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | __WALL)) > 0) {
            if (!running_ || pid != group_) continue;
            running_ = is_stopped(status);
            if (running_) (void)control::send(channel_, Type::stopped, WSTOPSIG(status));
            if (!running_) exit_status = status;
        }
        const bool any_left = pid == 0;
        if (broker_) broker_->on_children_reaped();
        if (exit_status) {
            if (broker_) broker_->flush(any_left);
            gauges_.sample_now();
            (void)control::send(channel_, any_left ? Type::exited : Type::tree_ended, *exit_status,
                                usage_so_far(gauges_.peak_private_bytes()));
        }
        return any_left;
    }

    void obey() {
        Result<std::optional<control::Message>> message = control::receive(channel_);
        const control::Message order =
            std::move(message).or_empty().value_or(control::Message{Type::kill_tree, 0, {}, {}});
        const pid_t foreground = terminal_.slave ? ::tcgetpgrp(terminal_.slave.get()) : 0;
        if (order.type == Type::signal_command) {
            if (running_) ::kill(group_, order.number);
        } else if (order.type == Type::signal_foreground && foreground > 1) {
            ::kill(-foreground, order.number);
        } else if (order.type == Type::signal_group || order.type == Type::signal_foreground) {
            ::kill(-group_, order.number);
        } else if (order.type == Type::signal_tree) {
            signal_descendants(setting_->proc, group_, order.number);
        } else if (order.type == Type::await_leftovers) {
            leftovers_.emplace(setting_->proc);
        } else {
            ending_ = true;
        }
    }

    const Setting* setting_;
    int channel_ = -1;
    std::optional<Filter> filter_;
    Events events_;
    Terminal terminal_;
    std::optional<broker::Broker> broker_;
    Gauges gauges_;
    std::optional<Leftovers> leftovers_;  // while the engine waits for them
    pid_t group_ = 0;                     // the command's pid, and its process group
    bool running_ = false;
    bool ending_ = false;
};

}  // namespace

void serve_run(const Setting& setting, Fd orders, bool expects_other_runs) {
    Reaper reaper(setting);
    const Status prepared = reaper.prepare(expects_other_runs);
    Result<std::optional<control::Message>> order = control::receive(orders.get());
    orders.reset();
    if (!order || !*order) ::_exit(0);

    std::vector<Fd> fds = std::move((*order)->fds);
    const Fd channel = std::move(fds.front());
    if (const Status started = prepared ? reaper.start(channel.get(), std::move(fds)) : prepared; !started) {
        (void)control::send(channel.get(), Type::failed, 0, started.failure().message);
    }
    // Nothing is destroyed, as the broker's crew may still be reading it.
    ::_exit(reaper.watch() ? 0 : 1);
}

}  // namespace cordon::helper
