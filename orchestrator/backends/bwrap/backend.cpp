#include "orchestrator/backends/bwrap/backend.hpp"

#include "orchestrator/backends/brokered.hpp"
#include "orchestrator/backends/bwrap/spares.hpp"
#include "orchestrator/backends/programs.hpp"
#include "proto/base/kernel.hpp"

namespace cordon {
namespace {

// No two sandboxes with an authority or a signing socket of their own are alike. And spares are the owner's
// alone: a token's holder could tell from one's age what others have run, and crowd theirs out.
bool may_have_spare(const PolicySpec& spec, const UserContext& caller) {
    return !spec.network.reads_requests() && !spec.allows_signing && !caller.holds_token;
}

class BwrapBackend final : public Backend {
public:
    BwrapBackend(asio::io_context& loop, const PolicySpec& spec, UserContext caller)
        : loop_(&loop),
          program_(spec.bwrap_path),
          needs_own_processes_(spec.required_namespaces.contains("pid")),
          caller_(std::move(caller)),
          spares_(may_have_spare(spec, caller_) ? bwrap::Spares::of(loop) : nullptr) {
        if (spares_ == nullptr || !spares_->expect(caller_.workspace)) start_ahead(spec);
    }

    Task<std::unique_ptr<Enclosure>> open(const Policy* policy) override {
        try {
            co_return co_await open_with(policy, true);
        } catch (const bwrap::ProcRefused&) {
            const bool broker_can_make_up =
                policy->broker.mode.guards() && usable_landlock_abi(policy->landlock_abi_cap) >= 2;
            if (needs_own_processes_ || !broker_can_make_up) throw;
        }
        co_return co_await open_with(policy, false);
    }

private:
    bwrap::Design design_for(const Policy& policy, bool own_processes) const {
        bwrap::Design design{.plan = bwrap::make_plan(policy)};
        design.recipe.helper = find_helper(caller_, policy);
        design.recipe.bwrap = find_bwrap(program_, caller_, policy);
        design.recipe.own_processes = own_processes;
        design.recipe.root = design.plan.root;
        design.recipe.own_network = design.plan.own_network;

        HelperPolicy helper = bwrap::supervisor_policy(policy);
        const BrokerPolicy* broker = policy.broker.mode.is_present() ? &policy.broker : nullptr;
        BrokerPolicy sharing;
        if (!own_processes) {
            std::erase_if(helper.allow, [](const PathRule& rule) { return rule.path == "/proc"; });
            sharing = policy.broker;
            share_processes(policy, sharing, design.plan.gaps);
            broker = &sharing;
        }
        design.supervisors_input = supervisors_input(helper, broker);
        return design;
    }

    std::unique_ptr<bwrap::Launch> launch_for(const bwrap::Recipe& recipe) {
        std::unique_ptr<bwrap::Launch> launch = std::move(started_ahead_);
        if (launch && launch->recipe() == recipe) return launch;
        return std::make_unique<bwrap::Launch>(*loop_, recipe);
    }

    Task<std::unique_ptr<Enclosure>> open_with(const Policy* policy, bool own_processes) {
        bwrap::Design design = design_for(*policy, own_processes);
        std::unique_ptr<bwrap::Box> box;
        std::function<void(const bwrap::Design&)> order_the_next;
        if (spares_ != nullptr && own_processes) {
            box = spares_->take(design);
            order_the_next = std::bind_front(&bwrap::Spares::order, spares_, caller_.workspace);
        }
        if (!box) {
            std::unique_ptr<bwrap::Launch> launch = launch_for(design.recipe);
            box = std::make_unique<bwrap::Box>(*loop_, std::move(design), std::move(launch));
            co_await box->await_ready();
        }
        box->put_to_use(*policy, std::move(order_the_next));
        co_return box;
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
    UserContext caller_;
    bwrap::Spares* spares_;  // may be null
    std::unique_ptr<bwrap::Launch> started_ahead_;
};

}  // namespace

std::unique_ptr<Backend> make_bwrap_backend(asio::io_context& loop, const PolicySpec& spec,
                                            UserContext caller) {
    return std::make_unique<BwrapBackend>(loop, spec, std::move(caller));
}

}  // namespace cordon
