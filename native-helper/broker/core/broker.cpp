#include "native-helper/broker/core/broker.hpp"

#include "native-helper/broker/core/blocking_calls.hpp"
#include "native-helper/broker/core/calls.hpp"
#include "native-helper/broker/core/listener.hpp"
#include "native-helper/broker/core/one_cpu.hpp"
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

void Broker::watch(std::vector<pollfd>& watched) const {
    // A file is always ready, so a call that is put off is tried again at once.
    watched.push_back({put_off_ ? context_.lock.file() : listener_.get(), POLLIN, 0});
    watch_waiting_callers(watched);
    context_.drafts.watch(watched);
    context_.datagrams.watch(watched);
    context_.edits_in_place.watch(watched);
}

void Broker::serve(std::span<const pollfd> watched) {
    // First, so that a call sees the effect of what its caller wrote before it.
    if (std::ranges::any_of(watched.subspan(1), [](const pollfd& each) { return each.revents != 0; })) {
        advance();
    }
    if ((watched.front().revents & POLLIN) != 0) {
        serve_call();
    } else if (watched.front().revents != 0) {
        listener_.reset();
    }
    context_.lock.release_if_overdue();
    context_.recording.advance();
    interrupt_waits_if_due();
}

int Broker::patience_ms() const {
    // As unsigned, a negative patience is the longest.
    return std::ranges::min({context_.recording.patience_ms(), patience_with_waits_ms(),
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

void Broker::serve_call() {
    seccomp_notif call{};
    if (put_off_) {
        call = *std::exchange(put_off_, std::nullopt);
    } else if (!receive_call(listener_.get(), call)) {
        return;
    }
    const CallingThread caller(listener_.get(), call);
    context_.edits_in_place.advance(context_);
    Reply reply = decide(caller, call.data);
    context_.reporter.send_new();
    if (reply.kind == Reply::Kind::try_later) {
        put_off_ = call;
        return context_.questions.wait_a_moment();
    }
    context_.questions.forget();
    if (reply.kind == Reply::Kind::descriptor && shares_cpu_) {
        const OnOurCpu together(caller);
        reply.may_overtake = reply.may_overtake && !together.holds();
        reply = caller.deliver(std::move(reply));
    } else {
        reply = caller.deliver(std::move(reply));
    }
    const std::optional<ResolvedPath> created = std::exchange(context_.just_created, std::nullopt);
    if (created && reply.value < 0 && context_.lock.take(LockMode::alone)) {
        // Judged again, since its folder may have been moved meanwhile.
        const Result<ResolvedPath> now = resolve_handle(created->handle().or_empty());
        if (now && now->path == created->path) ::unlinkat(created->folder.get(), created->name.c_str(), 0);
        context_.lock.release();
    }
    caller.answer(std::move(reply));
}

Reply Broker::decide(const CallingThread& caller, const seccomp_data& data) {
    const seccomp::Refusal refusal = seccomp::refusal_of(verdicts_, data);
    const std::optional<DecodedCall> call =
        refusal == seccomp::Refusal::none ? decode(data, context_, caller) : std::nullopt;
    // The filter sends what it refuses here too, so that it can be reported.
    if (!call) {
        const bool is_unlisted = refusal == seccomp::Refusal::unlisted;
        context_.reporter.report(
            {.kind = DenialKind::syscall,
             .target = seccomp::describe(data),
             .reason = {is_unlisted ? Reason::syscall_unlisted : Reason::syscall_forbidden},
             .can_be_allowed = is_unlisted},
            &caller);
        return Reply::failure(EPERM);
    }
    context_.retries = 0;
    for (LockMode mode = call->lock;; mode = LockMode::alone) {
        if (!context_.lock.take(mode)) return {Reply::Kind::try_later};
        Reply reply = call->handle(call->request);
        context_.lock.put_down();
        if (reply.kind != Reply::Kind::try_alone) return reply;
    }
}

}  // namespace cordon::helper::broker
