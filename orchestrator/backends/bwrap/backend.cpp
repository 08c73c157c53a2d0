#include "orchestrator/backends/bwrap/backend.hpp"

#include <fcntl.h>

#include "orchestrator/backends/bwrap/furnisher.hpp"
#include "orchestrator/backends/bwrap/launch.hpp"
#include "orchestrator/backends/programs.hpp"
#include "orchestrator/backends/supervised.hpp"
#include "proto/kernel.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;

constexpr auto startup_patience = 60s;
constexpr auto closing_patience = 5s;

class ProcRefused : public Unavailable {
public:
    using Unavailable::Unavailable;
};

class BwrapEnclosure final : public Enclosure {
public:
    BwrapEnclosure(asio::io_context& loop, const Policy& policy, bwrap::Plan plan,
                   std::unique_ptr<bwrap::Launch> launch)
        : loop_(&loop),
          guard_(policy.broker.guards ? "broker" : "mounts"),
          lock_(open_brokers_lock(policy)),
          plan_(std::move(plan)),
          launch_(std::move(launch)),
          furnisher_(loop,
                     [this](int mounts) -> Result<bwrap::Furnished> {
                         return bwrap::Furnished{TRY(bwrap::furnish(mounts, plan_))};
                     }),
          patience_(loop) {}

    Task<> await_ready() {
        patience_.set(startup_patience, [this] { launch_->channel().close(); });
        const std::optional<control::Message> first = co_await receive(&launch_->channel());
        patience_.cancel();
        if (!first) {
            co_await close();
            const std::string cause = concat("cannot start the sandbox: ", launch_->complaint());
            if (cause.find(bwrap::proc_refused) != std::string::npos) throw ProcRefused(cause);
            throw Unavailable(cause);
        }
        const int mounts = new_mount_namespace(*first, plan_.own_network);
        co_await furnisher_.furnish(mounts, &plan_.gaps);
    }

    Task<std::unique_ptr<Process>> start(Command command) override {
        // await_ready saw the supervisor in new namespaces, and had the mounts made.
        Enforcement outer{.backend = "bwrap",
                          .namespaces = true,
                          .pivot_root = true,
                          .bind_mounts = true,
                          .guard = guard_,
                          .gaps = plan_.gaps};
        command.request.has_lock = static_cast<bool>(lock_);
        if (lock_) command.fds.emplace_back(::fcntl(lock_.get(), F_DUPFD_CLOEXEC, 0));
        return start_supervised(loop_, &launch_->channel(), std::move(command), std::move(outer));
    }

    Task<Result<Fd>> make_socket(int family, int type) override {
        return request_socket(loop_, &launch_->channel(), family, type);
    }

    Task<> close() override {
        launch_->channel().close();
        patience_.set(closing_patience, [this] { launch_->process().kill(); });
        co_await launch_->process().wait();
        patience_.cancel();
    }

    Task<> ended() override { co_await launch_->process().wait(); }

    std::vector<std::string> describe() const override { return bwrap::describe(plan_); }

private:
    asio::io_context* loop_;
    std::string guard_;
    Fd lock_;
    bwrap::Plan plan_;
    std::unique_ptr<bwrap::Launch> launch_;
    bwrap::FurnisherProcess furnisher_;
    Alarm patience_;
};

class BwrapBackend final : public Backend {
public:
    BwrapBackend(asio::io_context& loop, const PolicySpec& spec, Caller caller)
        : loop_(&loop),
          program_(spec.bwrap_path),
          needs_own_processes_(spec.required_namespaces.contains("pid")),
          caller_(std::move(caller)) {
        start_ahead(spec);
    }

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        try {
            co_return co_await open_with(policy, true);
        } catch (const ProcRefused&) {
            const bool broker_can_make_up =
                policy->broker.guards && usable_landlock_abi(policy->landlock_abi_cap) >= 2;
            if (needs_own_processes_ || !broker_can_make_up) throw;
        }
        co_return co_await open_with(policy, false);
    }

private:
    Task<std::unique_ptr<Enclosure>> open_with(const Policy* policy, bool own_processes) {
        bwrap::Plan plan = bwrap::make_plan(*policy);
        bwrap::Recipe recipe;
        recipe.helper = find_helper(caller_, *policy);
        recipe.bwrap = find_bwrap(program_, caller_, *policy);
        recipe.own_processes = own_processes;
        recipe.root = plan.root;
        recipe.own_network = plan.own_network;
        std::unique_ptr<bwrap::Launch> launch = std::move(started_ahead_);
        if (!launch || launch->recipe() != recipe) {
            try {
                launch = std::make_unique<bwrap::Launch>(*loop_, std::move(recipe));
            } catch (const Failure& cause) {
                throw Unavailable(cause.what());
            }
        }
        launch->release(*policy, plan.gaps);
        auto enclosure =
            std::make_unique<BwrapEnclosure>(*loop_, *policy, std::move(plan), std::move(launch));
        co_await enclosure->await_ready();
        co_return enclosure;
    }

    // Making the namespaces takes as long as resolving the policy, so the two overlap. The programs cannot
    // be held against the policy yet, so only the usual ones start, and only with no files and no network.
    void start_ahead(const PolicySpec& spec) {
        if (spec.network.mode == NetworkMode::unrestricted ||
            std::ranges::count(spec.allow, "/", &WrittenRule::path) > 0) {
            return;
        }
        try {
            const Policy unknown;
            bwrap::Recipe guess{find_bwrap(program_, caller_, unknown), find_helper(caller_, unknown)};
            if (are_beyond_suspicion(guess.bwrap, guess.helper, caller_)) {
                started_ahead_ = std::make_unique<bwrap::Launch>(*loop_, std::move(guess));
            }
        } catch (const Failure&) {
            // `open` will meet the same trouble and report it.
            started_ahead_.reset();
        }
    }

    asio::io_context* loop_;
    std::string program_;
    bool needs_own_processes_;
    Caller caller_;
    std::unique_ptr<bwrap::Launch> started_ahead_;
};

}  // namespace

std::unique_ptr<Backend> make_bwrap_backend(asio::io_context& loop, const PolicySpec& spec, Caller caller) {
    return std::make_unique<BwrapBackend>(loop, spec, std::move(caller));
}

}  // namespace cordon
