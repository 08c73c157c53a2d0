#include "orchestrator/engine/policy_memory.hpp"

#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"

namespace cordon {
namespace {

// Each takes one of the user's inotify instances.
constexpr size_t most_remembered_policies = 4;

std::shared_ptr<RememberedPolicy> resolve_watched(const std::function<SpecAndPolicy()>& resolve) {
    auto made = std::make_shared<RememberedPolicy>();
    std::exception_ptr failure;
    made->is_unchanged = or_throw(watch_reads([&] {
        try {
            made->resolved = resolve();
        } catch (const std::exception&) {
            failure = std::current_exception();
        }
    }));
    if (failure) std::rethrow_exception(failure);
    return made;
}

}  // namespace

struct PolicyMemory::Entry {
    std::string request;
    Alarm expiry;
    std::shared_ptr<RememberedPolicy> remembered;
    bool is_busy = false;
    // Watching takes several times as long as resolving, so it is tried ever more seldom while it is in vain.
    unsigned runs_to_skip = 1, next_skip = 0;
};

std::shared_ptr<RememberedPolicy> PolicyMemory::find(const std::string& request) const {
    const auto found = std::ranges::find(entries_, request, &Entry::request);
    return found != entries_.end() ? (*found)->remembered : nullptr;
}

void PolicyMemory::refresh(const std::string& request, std::function<SpecAndPolicy()> resolve) {
    if (const auto found = std::ranges::find(entries_, request, &Entry::request); found != entries_.end()) {
        entries_.splice(entries_.end(), entries_, found);
    } else {
        if (entries_.size() >= most_remembered_policies) entries_.pop_front();
        entries_.push_back(std::make_shared<Entry>(Entry{request, Alarm(*loop_)}));
    }
    const std::shared_ptr<Entry> entry = entries_.back();
    entry->expiry.set(idle_limit_, [this, weak = std::weak_ptr(entry)] { entries_.remove(weak.lock()); });
    if (entry->remembered && entry->remembered->was_used) entry->runs_to_skip = entry->next_skip = 0;
    if (entry->runs_to_skip > 0) {
        --entry->runs_to_skip;
    } else if (!std::exchange(entry->is_busy, true)) {
        detach(*loop_, renew(loop_, entry, std::move(resolve)));
    }
}

Task<> PolicyMemory::renew(asio::io_context* loop, std::shared_ptr<Entry> entry,
                           std::function<SpecAndPolicy()> resolve) {
    constexpr unsigned longest_skip = 63;
    const auto outcome = std::make_shared<std::shared_ptr<RememberedPolicy>>();
    std::function<void()> work = [outcome, old = entry->remembered, again = std::move(resolve)] {
        *outcome = old && old->is_unchanged() ? old : resolve_watched(again);
    };
    try {
        // The run's answer and the next spare come first.
        asio::steady_timer pause(*loop, std::chrono::milliseconds(20));
        co_await pause.async_wait(asio::use_awaitable);
        const Scope never_aborted;
        co_await run_on_thread(loop, std::move(work), never_aborted);
    } catch (const std::exception& cause) {
        log::debug(concat("a policy is not remembered: ", cause.what()));
    }
    if (!*outcome || *outcome != entry->remembered)
        entry->runs_to_skip =
            std::exchange(entry->next_skip, std::min((2 * entry->next_skip) + 1, longest_skip));
    entry->remembered = *outcome;
    entry->is_busy = false;
}

}  // namespace cordon
