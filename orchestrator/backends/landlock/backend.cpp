#include "orchestrator/backends/landlock/backend.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include "orchestrator/backends/bare_supervisor.hpp"
#include "orchestrator/backends/brokered.hpp"
#include "orchestrator/backends/landlock/plan.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"
#include "orchestrator/support/random.hpp"
#include "proto/base/kernel.hpp"
#include "proto/base/scratch.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using landlock_backend::Plan;

// The supervisor ends the tree and removes the scratch folder, so it is killed late.
constexpr std::chrono::milliseconds exit_patience = std::chrono::seconds(60);

// Short, for the sake of sockets, and where other sandboxes have a private folder.
std::string name_scratch(const UserContext& caller) {
    const std::array<std::string, 4> bases{"/tmp", "/dev/shm",
                                           caller.trusted().variable("TMPDIR").value_or(""), "/var/tmp"};
    const auto* base = std::ranges::find_if(bases, [](const std::string& folder) {
        return folder.starts_with('/') && ::access(folder.c_str(), W_OK | X_OK) == 0;
    });
    return join_path(locate(base != bases.end() ? *base : "/tmp").path, "cordon-" + random_hex(6));
}

BareSupervisor start_supervisor(asio::io_context& loop, const std::string& helper, const Plan& plan) {
    try {
        return {loop, helper, "--supervise", supervisors_input(plan.helper, &plan.broker)};
    } catch (const std::exception&) {
        // One that could not be watched was killed.
        remove_abandoned_scratch(plan.broker.scratch);
        throw;
    }
}

class LandlockEnclosure final : public Enclosure {
public:
    LandlockEnclosure(asio::io_context& loop, const Policy& policy, Plan plan, const std::string& helper)
        : loop_(&loop),
          lock_(open_brokers_lock(policy)),
          plan_(std::move(plan)),
          supervisor_(start_supervisor(loop, helper, plan_)),
          patience_(loop) {}

    LandlockEnclosure(const LandlockEnclosure&) = delete;
    LandlockEnclosure& operator=(const LandlockEnclosure&) = delete;

    ~LandlockEnclosure() override {
        ask_to_end();
        pollfd exit{supervisor_.channel->get(), 0, 0};
        while (::poll(&exit, 1, static_cast<int>(exit_patience.count())) < 0 && errno == EINTR) {
        }
        remove_abandoned_scratch(plan_.broker.scratch);
    }

    Task<> await_ready() {
        // A reaper then gets ready while the engine does.
        std::ignore = control::send(supervisor_.channel->get(), control::Type::run);
        return supervisor_.await_ready("the landlock backend");
    }

    Task<std::unique_ptr<Process>> start(Command command) override {
        Enforcement outer{.backend = "landlock", .guard = "broker", .gaps = plan_.gaps};
        control::Request& request = command.request;
        Environment environment;
        for (const std::string& entry : request.environment) add_entry(environment, entry);
        landlock_backend::adapt_environment(plan_, environment);
        request.environment = entries_of(environment);
        if (request.most_processes != 0) {
            outer.gaps.push_back({Gap::no_user_namespace});
        }
        request.has_lock = true;
        command.fds.emplace_back(::fcntl(lock_.get(), F_DUPFD_CLOEXEC, 0));
        return start_supervised(loop_, supervisor_.channel.get(), std::move(command), std::move(outer));
    }

    Task<Result<Fd>> make_socket(int family, int type) override {
        return request_socket(loop_, supervisor_.channel.get(), family, type);
    }

    void begin_to_close() override { ask_to_end(); }

    Task<> close() override {
        ask_to_end();
        patience_.set(exit_patience, [this] { supervisor_.process->kill(); });
        co_await supervisor_.process->wait();
        patience_.cancel();
    }

    Task<> ended() override { co_await supervisor_.process->wait(); }
    std::vector<std::string> describe() const override { return landlock_backend::describe(plan_); }

private:
    // The channel stays open, to show when that is done.
    void ask_to_end() const { ::shutdown(supervisor_.channel->get(), SHUT_WR); }

    asio::io_context* loop_;
    Fd lock_;
    Plan plan_;
    BareSupervisor supervisor_;
    Alarm patience_;
};

class LandlockBackend final : public Backend {
public:
    LandlockBackend(asio::io_context& loop, UserContext caller) : loop_(&loop), caller_(std::move(caller)) {}

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        if (!policy->broker.mode.guards()) {
            throw Unavailable("the landlock backend needs the broker, but ", policy->why_no_broker);
        }
        if (usable_landlock_abi(policy->landlock_abi_cap) < 2) {
            throw Unavailable("the landlock backend needs Landlock ABI 2, from Linux 5.19");
        }
        auto enclosure = std::make_unique<LandlockEnclosure>(
            *loop_, *policy, landlock_backend::make_plan(*policy, name_scratch(caller_)),
            find_helper(caller_, *policy));
        co_await enclosure->await_ready();
        co_return enclosure;
    }

private:
    asio::io_context* loop_;
    UserContext caller_;
};

}  // namespace

std::unique_ptr<Backend> make_landlock_backend(asio::io_context& loop, const PolicySpec& spec,
                                               UserContext caller) {
    if (!spec.required_namespaces.empty()) {
        throw Unavailable("the landlock backend makes no namespaces, and the policy requires ",
                          join(spec.required_namespaces, ", "));
    }
    return std::make_unique<LandlockBackend>(loop, std::move(caller));
}

}  // namespace cordon
