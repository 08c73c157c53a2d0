#include "orchestrator/backends/bwrap/backend.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include "orchestrator/backends/bwrap/furnisher.hpp"
#include "orchestrator/backends/bwrap/plan.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"
#include "orchestrator/support/child.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;

constexpr int arguments_fd = 5;
constexpr int helper_fd = 6;
static_assert(control::policy_fd == 3 && control::channel_fd == 4);

constexpr size_t complaint_limit = size_t{1} << 20U;
constexpr auto startup_patience = 60s;
constexpr auto closing_patience = 5s;

Fd open_or_throw(const std::string& path, int flags) {
    Fd fd(::open(path.c_str(), flags | O_CLOEXEC));
    if (!fd) throw Failure(os_error("cannot open ", quote(path)));
    return fd;
}

std::string content_of(const Fd& memory) {
    ::lseek(memory.get(), 0, SEEK_SET);
    return *read_all(memory.get(), complaint_limit);
}

std::string nul_terminated(const std::vector<std::string>& words) {
    std::string bytes;
    for (const std::string& word : words) bytes.append(word).push_back('\0');
    return bytes;
}

// Only the advice is chosen by bwrap's words. That it failed is known from the silent channel.
std::string advice_for(std::string_view complaint) {
    const auto mentions = [&](std::string_view word) {
        return complaint.find(word) != std::string_view::npos;
    };
    if (mentions("uid map") || mentions("RTM_NEW")) {
        return "; AppArmor may be restricting user namespaces: load its bwrap-userns-restrict profile";
    }
    if (mentions("namespace")) {
        return "; cordon needs unprivileged user namespaces: check the user.max_user_namespaces and "
               "kernel.unprivileged_userns_clone sysctls, or the container's seccomp profile";
    }
    if (mentions("mount proc")) return "; in a container, /proc must not be masked";
    return {};
}

bool is_our_own(const Fd& namespace_fd, const char* own_path) {
    struct stat theirs{};
    struct stat ours{};
    return ::fstat(namespace_fd.get(), &theirs) != 0 || ::stat(own_path, &ours) != 0 ||
           theirs.st_ino == ours.st_ino;
}

class BwrapEnclosure final : public Enclosure {
public:
    BwrapEnclosure(asio::io_context& loop, const Policy& policy, const std::string& bwrap,
                   const std::string& helper)
        : loop_(&loop),
          plan_(bwrap::make_plan(policy)),
          complaints_(or_throw(memory_file("bwrap-stderr", ""))),
          patience_(loop) {
        control::ChannelPair pair = or_throw(control::make_channel());
        const Fd null = open_or_throw("/dev/null", O_RDWR);
        const Fd program = open_or_throw(helper, O_RDONLY);
        const Fd rules =
            or_throw(memory_file("cordon-policy", to_text(to_json(bwrap::supervisor_policy(policy)))));
        const Fd arguments =
            or_throw(memory_file("bwrap-arguments", nul_terminated(bwrap::arguments(plan_, helper_fd))));
        bwrap_ = Child::spawn(loop,
                              {bwrap, "--args", concat(arguments_fd), std::string(helper_inside),
                               "--supervise", std::string(control::protocol)},
                              std::array{null.get(), null.get(), complaints_.get(), rules.get(),
                                         pair.far.get(), arguments.get(), program.get()});
        channel_ = std::make_unique<Watched>(loop, std::move(pair.near));
        furnisher_ = std::make_unique<bwrap::FurnisherProcess>(loop, plan_);
    }

    Task<> await_ready() {
        patience_.set(startup_patience, [this] { channel_->close(); });
        const std::optional<control::Message> first = co_await receive(channel_.get());
        patience_.cancel();
        if (!first) {
            co_await close();
            const std::string complaint(trim(content_of(complaints_)));
            throw Failure("cannot start the sandbox: ",
                          complaint.empty() ? "bwrap gave no reason" : complaint, advice_for(complaint));
        }
        if (first->type != control::Type::ready || first->fds.size() != 2) {
            throw Failure("cannot start the sandbox: ", first->text);
        }
        if (is_our_own(first->fds[0], "/proc/self/ns/mnt") ||
            (plan_.own_network && is_our_own(first->fds[1], "/proc/self/ns/net"))) {
            throw Failure(
                "cannot start the sandbox: bwrap did not make the namespaces that it was asked for");
        }
        complaints_.reset();
        const std::string vanished = co_await furnisher_->furnish(first->fds[0].get());
        if (!vanished.empty()) plan_.gaps.push_back("vanished during start-up, so not guarded: " + vanished);
    }

    Task<std::unique_ptr<Process>> start(Command command) override {
        // await_ready saw the supervisor as pid 1 of new namespaces, and had the mounts made.
        Enforcement outer{.backend = "bwrap",
                          .namespaces = true,
                          .pivot_root = true,
                          .bind_mounts = true,
                          .gaps = plan_.gaps};
        return start_supervised(loop_, channel_->get(), std::move(command), std::move(outer));
    }

    Task<Result<Fd>> make_socket(int family) override {
        return request_socket(loop_, channel_.get(), family);
    }

    Task<> close() override {
        channel_->close();
        patience_.set(closing_patience, [this] { bwrap_->kill(); });
        co_await bwrap_->wait();
        patience_.cancel();
    }

    std::vector<std::string> describe() const override { return bwrap::describe(plan_); }

private:
    asio::io_context* loop_;
    bwrap::Plan plan_;
    Fd complaints_;
    Alarm patience_;
    std::unique_ptr<Child> bwrap_;
    std::unique_ptr<Watched> channel_;
    std::unique_ptr<bwrap::FurnisherProcess> furnisher_;
};

class BwrapBackend final : public Backend {
public:
    BwrapBackend(asio::io_context& loop, std::string program, Caller caller)
        : loop_(&loop), program_(std::move(program)), caller_(std::move(caller)) {}

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        const std::string bwrap = find_bwrap(program_, caller_, *policy);
        auto enclosure =
            std::make_unique<BwrapEnclosure>(*loop_, *policy, bwrap, find_helper(caller_, *policy));
        co_await enclosure->await_ready();
        co_return enclosure;
    }

private:
    asio::io_context* loop_;
    std::string program_;
    Caller caller_;
};

}  // namespace

std::unique_ptr<Backend> make_bwrap_backend(asio::io_context& loop, std::string program, Caller caller) {
    return std::make_unique<BwrapBackend>(loop, std::move(program), std::move(caller));
}

}  // namespace cordon
