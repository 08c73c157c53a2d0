#include "orchestrator/backends/podman/backend.hpp"

#include <fcntl.h>

#include "orchestrator/backends/brokered.hpp"
#include "orchestrator/backends/bwrap/held_mounts.hpp"
#include "orchestrator/backends/bwrap/mounter.hpp"
#include "orchestrator/backends/podman/own_files.hpp"
#include "orchestrator/backends/podman/plan.hpp"
#include "orchestrator/backends/podman/root.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;

// Some storage drivers copy the whole image for each container, and then delete the copy.
constexpr auto startup_patience = 5min;
constexpr auto closing_patience = 1min;
constexpr size_t file_limit = size_t{64} << 20U;

std::string content_of(const Fd& file) {
    ::lseek(file.get(), 0, SEEK_SET);
    return or_throw(read_all(file.get(), file_limit));
}

// One podman process. Its session is its own, so it outlives a killed engine and still removes its container.
class Podman {
public:
    Podman(asio::io_context& loop, std::vector<std::string> command,
           const std::vector<std::string>& arguments, std::vector<int> passed)
        : output_(or_throw(memory_file("podman-stdout", ""))),
          complaints_(or_throw(memory_file("podman-stderr", ""))) {
        const Fd null(::open("/dev/null", O_RDONLY | O_CLOEXEC));
        passed.insert(passed.begin(), {null.get(), output_.get(), complaints_.get()});
        command.insert(command.end(), arguments.begin(), arguments.end());
        process_ = Child::spawn(loop, std::move(command), passed);
    }

    Child& process() { return *process_; }
    std::string output() const { return content_of(output_); }

    // Its last words, which follow its warnings, and what to do about them.
    std::string complaint() const {
        const std::string said = content_of(complaints_);
        const std::vector<std::string_view> lines = split(said, '\n');
        const auto mentions = [&](std::string_view words) { return said.find(words) != std::string::npos; };
        std::string_view advice;
        if (mentions("image not known")) {
            advice = "; cordon never pulls, so use `podman pull` or `podman import` first";
        } else if (mentions("newuidmap")) {
            advice = "; if cordond is a service, it cannot run that: run `podman unshare true` once";
        }
        return lines.empty() ? "podman gave no reason" : concat(printable(trim(lines.back())), advice);
    }

private:
    Fd output_;
    Fd complaints_;
    std::unique_ptr<Child> process_;
};

Task<podman::Image> inspect(asio::io_context* loop, std::vector<std::string> command, std::string name) {
    Podman inspector(*loop, std::move(command), podman::inspect_arguments(name), {});
    Alarm patience(*loop);
    patience.set(startup_patience, [&] { inspector.process().kill(); });
    const int status = co_await inspector.process().wait();
    if (status != 0) throw Failure("cannot use the image ", quote(name), ": ", inspector.complaint());
    co_return or_throw(podman::parse_inspection(inspector.output()));
}

class Container final : public Enclosure {
public:
    Container(asio::io_context& loop, const Policy& policy, bwrap::Plan plan, podman::Image image)
        : loop_(&loop),
          policy_(&policy),
          plan_(std::move(plan)),
          image_(std::move(image)),
          lock_(open_brokers_lock(policy)),
          patience_(loop) {}

    // The helper runs from a copy in memory, so the image needs nothing and no command can reach the
    // original.
    void launch(std::vector<std::string> command, std::string_view helper) {
        static_assert(control::policy_fd == 3 && control::channel_fd == 4 && podman::helper_fd == 5);
        const BrokerPolicy* broker = policy_->broker.mode.is_present() ? &policy_->broker : nullptr;
        const Fd rules = or_throw(memory_file(
            "cordon-policy", supervisors_input(podman::supervisor_policy(*policy_, image_), broker)));
        const Fd program = or_throw(memory_file("sandbox-helper", helper));
        control::ChannelPair pair = or_throw(control::make_channel());
        channel_ = std::make_unique<Watched>(*loop_, std::move(pair.near));
        podman_ = std::make_unique<Podman>(*loop_, std::move(command),
                                           podman::run_arguments(image_, plan_.own_network),
                                           std::vector{rules.get(), pair.far.get(), program.get()});
    }

    Task<> set_up(std::string helper) {
        patience_.set(startup_patience, [this] { channel_->close(); });
        const std::optional<control::Message> first = co_await hear(channel_.get(), Stage::opening);
        patience_.cancel();
        if (!first) {
            co_await close();
            throw Failure("cannot start the container: ", podman_->complaint());
        }
        const int mounts = new_mount_namespace(*first, plan_.own_network);
        mounter_.emplace(
            *loop_, [&](int there) { return podman::populate(there, plan_, policy_->image.hidden, helper); });
        const bwrap::PopulatedRoot populated = co_await mounter_->populate(mounts, &plan_.gaps);
        has_bash_ = populated.has_bash;
        if (policy_->broker.mode.holds()) held_.emplace(*loop_, mounts);
    }

    Task<std::vector<uint64_t>> show_held(std::vector<HeldMount> mounts) override {
        return held_.value().show(std::move(mounts));
    }

    Task<std::unique_ptr<Process>> start(Command command) override {
        // set_up saw the supervisor as pid 1 of new namespaces, and had the mounts made.
        Enforcement outer{.backend = "podman",
                          .namespaces = true,
                          .pivot_root = true,
                          .bind_mounts = true,
                          .guard = policy_->broker.mode.guards() ? "broker" : "mounts",
                          .gaps = plan_.gaps};
        control::Request& request = command.request;
        if (request.most_processes != 0) {
            outer.gaps.push_back({Gap::podman_is_counted});
        }
        podman::adapt_to_image(request.argv, request.environment, image_, has_bash_);
        request.has_lock = static_cast<bool>(lock_);
        if (lock_) command.fds.emplace_back(::fcntl(lock_.get(), F_DUPFD_CLOEXEC, 0));
        return start_supervised(loop_, channel_.get(), std::move(command), std::move(outer));
    }

    Task<Result<Fd>> make_socket(int family, int type) override {
        return request_socket(loop_, channel_.get(), family, type);
    }

    Task<> close() override {
        if (held_) held_->let_go();
        channel_->close();
        patience_.set(closing_patience, [this] { podman_->process().kill(); });
        co_await podman_->process().wait();
        patience_.cancel();
    }

    Task<> ended() override { co_await podman_->process().wait(); }

    std::vector<std::string> describe() const override {
        std::vector<std::string> lines = bwrap::describe(plan_);
        lines.insert(lines.begin(),
                     concat("podman ", join(podman::run_arguments(image_, plan_.own_network), " ")));
        return lines;
    }

private:
    asio::io_context* loop_;
    const Policy* policy_;
    bwrap::Plan plan_;
    podman::Image image_;
    Fd lock_;
    bool has_bash_ = false;
    std::unique_ptr<Podman> podman_;
    std::unique_ptr<Watched> channel_;
    std::optional<bwrap::MounterProcess> mounter_;
    std::optional<bwrap::HeldMounter> held_;
    Alarm patience_;
};

class PodmanBackend final : public Backend {
public:
    PodmanBackend(asio::io_context& loop, UserContext caller) : loop_(&loop), caller_(std::move(caller)) {}

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        bwrap::Plan plan = bwrap::make_plan(*policy);
        if (plan.root != bwrap::View::nothing) {
            throw Failure(
                R"(the image is the root, so the host's "/" cannot be granted; allow folders in it)");
        }
        const std::vector<std::string> command = podman_command(*policy);
        const std::string helper = read_helper(*policy);
        podman::Image image = co_await inspect(loop_, command, policy->image.name);
        auto container = std::make_unique<Container>(*loop_, *policy, std::move(plan), std::move(image));
        container->launch(command, helper);
        std::exception_ptr failure;
        try {
            co_await container->set_up(helper);
        } catch (const Failure&) {
            failure = std::current_exception();
        }
        if (!failure) co_return container;
        co_await container->close();
        std::rethrow_exception(failure);
    }

private:
    std::vector<std::string> podman_command(const Policy& policy) const {
        podman::check_own_files(caller_.trusted(), policy);
        const std::string program = find_podman(caller_, policy);
        if (contains(program, '='))
            throw Failure("cannot start ", quote(program), ", which has = in its path");
        std::vector<std::string> command = entries_of(podman::own_environment(caller_.trusted(), policy));
        command.insert(command.begin(), "/usr/bin/env");
        command.push_back(program);
        return command;
    }

    std::string read_helper(const Policy& policy) const {
        const std::string path = find_helper(caller_, policy);
        const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
        if (!file) throw Failure(os_error("cannot open ", quote(path)));
        return content_of(file);
    }

    asio::io_context* loop_;
    UserContext caller_;
};

}  // namespace

std::unique_ptr<Backend> make_podman_backend(asio::io_context& loop, const PolicySpec& spec,
                                             UserContext caller) {
    if (spec.image.empty())
        throw Failure(R"(the podman backend needs an image; add --image NAME, or "image")");
    if (::geteuid() == 0 && spec.required_namespaces.contains("user")) {
        throw Unavailable(
            R"("namespaces.user" is required, but podman makes none for root; run as an ordinary user)");
    }
    return std::make_unique<PodmanBackend>(loop, std::move(caller));
}

}  // namespace cordon
