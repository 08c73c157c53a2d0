#include "orchestrator/engine/explainer.hpp"

#include "orchestrator/diagnostics/wording.hpp"

namespace cordon {
namespace {

// Several times what one broker keeps.
constexpr size_t most_waiting = 16'384;
constexpr std::chrono::seconds lookup_patience(5);
constexpr const char* some_are_missing =
    "some denials are not listed, as their paths could not be looked up in time";

}  // namespace

void Explainer::add(CountedDenial denial, std::shared_ptr<const Policy> policy,
                    std::weak_ptr<ViolationLog> log) {
    // Then there is nobody else to keep waiting.
    if (engine_->serves_one_run()) return deliver(violations_for({&denial, 1}, *policy).front(), log);
    if (waiting_.size() >= most_waiting) return audience_->warn(some_are_missing);
    policy_ = std::move(policy);
    waiting_.push_back(std::move(denial));
    logs_.push_back(std::move(log));
    if (added_++ == delivered_) detach(engine_->loop(), drain(shared_from_this()));
}

Task<> Explainer::drain(std::shared_ptr<Explainer> self) {
    while (!self->waiting_.empty()) {
        const std::vector<std::weak_ptr<ViolationLog>> logs = std::exchange(self->logs_, {});
        const auto work = [denials = std::exchange(self->waiting_, {}), policy = self->policy_] {
            return violations_for(denials, *policy);
        };
        std::vector<std::optional<Violation>> violations;
        try {
            violations = co_await self->engine_->compute(work);
        } catch (const std::exception&) {
            // No thread can be had, and a denial must not go untold.
            violations = work();
        }
        for (size_t i = 0; i < violations.size(); ++i) self->deliver(std::move(violations[i]), logs[i]);
        self->delivered_ += logs.size();
        self->progress_.announce();
    }
}

void Explainer::deliver(std::optional<Violation> violation, const std::weak_ptr<ViolationLog>& log) {
    if (!violation) return;
    trace_(concat("denied: ", name_of(denial_kind_names, violation->kind), " ", violation->target, " (",
                  in_words(violation->reason), ")"));
    if (const std::shared_ptr<ViolationLog> running = log.lock()) return running->add(std::move(*violation));
    audience_->add(*violation);
}

Task<> Explainer::catch_up() {
    const uint64_t wanted = added_;
    if (delivered_ >= wanted) co_return;
    bool is_late = stuck_at_ == delivered_;
    Alarm alarm(engine_->loop());
    alarm.set(lookup_patience, [&] {
        is_late = true;
        progress_.announce();
    });
    while (delivered_ < wanted && !is_late) co_await progress_.wait();
    if (delivered_ >= wanted) co_return;
    stuck_at_ = delivered_;
    audience_->warn(some_are_missing);
}

}  // namespace cordon
