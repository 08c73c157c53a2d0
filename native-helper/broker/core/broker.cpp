#include "native-helper/broker/core/broker.hpp"

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/crew.hpp"
#include "native-helper/broker/core/listener.hpp"
#include "native-helper/broker/held/settings.hpp"

namespace cordon::helper::broker {

Broker::Broker(const BrokerPolicy& policy, const CreatedInside& created, int channel, Lock lock,
               int landlock_abi, pid_t supervisor)
    : context_{&policy,           Guard(policy),   &created,  channel, Reporter(channel), Questions(channel),
               landlock_abi == 1, std::move(lock), supervisor} {}

void Broker::note_handed(int fd) {
    if (!context_.policy->mode.has_own_mounts()) context_.handed.add(fd);
}

void Broker::attach(Fd listener, std::vector<seccomp::Verdict> verdicts) {
    listener_ = std::move(listener);
    verdicts_ = std::move(verdicts);
    shares_cpu_ = share_cpu_with_callers(listener_.get());
}

void Broker::allow_crew(size_t most_threads, std::function<void()> before_call) {
    before_call_ = std::move(before_call);
    // Otherwise waking threads would cost more than they save.
    if (shares_cpu_) crew::allow(most_threads, [this] { serve_call_in_crew(); });
}

void Broker::watch(std::vector<pollfd>& watched) const {
    crew::begin_round();
    const int calls = crew::has_taken_over() ? -1 : listener_.get();
    // A file is always ready, so a call that is put off is tried again at once.
    watched.push_back({put_off_.empty() ? calls : context_.lock.file(), POLLIN, 0});
    if (crew::bell() >= 0) watched.push_back({crew::bell(), POLLIN, 0});
    watch_ongoing_work(watched);
}

void Broker::watch_ongoing_work(std::vector<pollfd>& watched) const {
    watch_waiting_callers(watched);
    context_.drafts.watch(watched);
    context_.datagrams.watch(watched);
    context_.edits_in_place.watch(watched);
}

// Before each call, so that it sees the effect of what its caller wrote before it.
void Broker::advance_if_any(std::span<const pollfd> ongoing) {
    if (std::ranges::any_of(ongoing, [](const pollfd& each) { return each.revents != 0; })) advance();
}

void Broker::serve(std::span<const pollfd> watched) {
    advance_if_any(watched.subspan(1));
    if ((watched.front().revents & POLLIN) != 0) {
        serve_call();
    } else if (watched.front().revents != 0 && !crew::has_taken_over()) {
        listener_.reset();
    }
    context_.lock.release_if_overdue();
    context_.recording.advance();
    interrupt_waits_if_due();
}

int Broker::patience_ms() const {
    // As unsigned, a negative patience is the longest.
    return std::ranges::min({context_.recording.patience_ms(), patience_with_waits_ms(), crew::patience_ms(),
                             context_.lock.is_kept() ? Lock::kept_ms : -1},
                            {}, [](int patience) { return static_cast<unsigned>(patience); });
}

void Broker::on_children_reaped() {
    // The reaper may be ending the run, and serve no further call.
    context_.lock.release();
    forget_ended_waits();
    context_.edits_in_place.advance(context_);
    context_.socket_access.drop_connected();
}

void Broker::advance() {
    end_abandoned_waits();
    context_.edits_in_place.advance(context_);
    context_.datagrams.advance();
    context_.drafts.advance(context_);
    context_.reporter.send_new();
}

void Broker::flush(bool is_any_process_left) {
    context_.lock.release();
    advance();
    merge_written_settings(context_);
    context_.recording.pause(is_any_process_left ? recording::Act::pauses : recording::Act::leaves);
    context_.reporter.flush();
}

}  // namespace cordon::helper::broker
