// One call, from the listener to its answer.
#include "native-helper/broker/core/broker.hpp"
#include "native-helper/broker/core/crew.hpp"
#include "native-helper/broker/core/listener.hpp"
#include "native-helper/broker/core/one_cpu.hpp"
#include "native-helper/broker/core/turn.hpp"

namespace cordon::helper::broker {
namespace {

void rest_if_nobody_is_left(int listener) {
    pollfd state{listener, POLLIN, 0};
    if (::poll(&state, 1, 0) > 0 && (state.revents & (POLLHUP | POLLNVAL)) != 0) ::pause();
}

// A crew may have let another caller open it since.
bool may_be_in_use(const ResolvedPath& place) {
    if (!takes_turns()) return false;
    const Fd file = open_quickly(AT_FDCWD, own_descriptor(place.object.get()), O_RDONLY | O_NONBLOCK);
    return ::lseek(file.get(), 0, SEEK_END) > 0 ||
           (::fcntl(file.get(), F_SETLEASE, F_WRLCK) != 0 && errno == EAGAIN);
}

}  // namespace

void Broker::serve_call() {
    seccomp_notif call{};
    if (!put_off_.empty()) {
        call = put_off_.front();
    } else if (crew::has_taken_over() || !receive_call(listener_.get(), call)) {
        return;
    } else {
        crew::note_call(static_cast<pid_t>(call.pid));
        put_off_.push_back(call);
    }
    const CallingThread caller(listener_.get(), call);
    Decision decision = take_up(caller, call.data, decode_unless_refused(caller, call.data));
    if (decision.reply.kind == Reply::Kind::try_later) return context_.questions.wait_a_moment();
    put_off_.erase(put_off_.begin());
    Reply reply = hand_over(caller, std::move(decision.reply));
    if (decision.created && reply.value < 0) take_back(*decision.created);
    caller.answer(std::move(reply));
}

// Most of a call's time goes to the kernel's work on the path and the descriptor, which needs no turn.
void Broker::serve_call_in_crew() {
    seccomp_notif call{};
    if (!receive_call(listener_.get(), call)) return rest_if_nobody_is_left(listener_.get());
    const CallingThread caller(listener_.get(), call);
    std::optional<DecodedCall> decoded = decode_unless_refused(caller, call.data);
    EarlyWalk early;
    if (decoded && decoded->handle == open_file) {
        early = walk_early_to_open(decoded->request);
        decoded->request.early = &early;
    }
    Decision decision{{Reply::Kind::try_later}};
    {
        const Turn mine;
        crew::note_call(caller.thread());
        before_call_();
        std::vector<pollfd> ongoing;
        watch_ongoing_work(ongoing);
        if (!ongoing.empty() && ::poll(ongoing.data(), ongoing.size(), 0) > 0) advance_if_any(ongoing);
        // So that an early walk is never old.
        context_.lock.release_if_overdue();
        if (put_off_.empty()) decision = take_up(caller, call.data, decoded);
        if (decision.reply.kind == Reply::Kind::try_later) return put_off_.push_back(call);
        if (!decision.reply.needs_no_turn) decision.reply = hand_over(caller, std::move(decision.reply));
    }
    Reply reply = hand_over(caller, std::move(decision.reply));
    if (decision.created && reply.value < 0) {
        const Turn mine;
        take_back(*decision.created);
    }
    caller.answer(std::move(reply));
}

std::optional<DecodedCall> Broker::decode_unless_refused(const CallingThread& caller,
                                                         const seccomp_data& data) {
    // In any case, so that its table is built by the first call, while there is one thread.
    const std::optional<DecodedCall> call = decode(data, context_, caller);
    return seccomp::refusal_of(verdicts_, data) == seccomp::Refusal::none ? call : std::nullopt;
}

Broker::Decision Broker::take_up(const CallingThread& caller, const seccomp_data& data,
                                 const std::optional<DecodedCall>& call) {
    context_.edits_in_place.advance(context_);
    Reply reply = call ? decide(*call) : refuse_call(caller, data);
    context_.retries = 0;
    context_.reporter.send_new();
    if (reply.kind != Reply::Kind::try_later) context_.questions.forget();
    return {std::move(reply), std::exchange(context_.just_created, std::nullopt)};
}

Reply Broker::decide(const DecodedCall& call) {
    // These two wait only if a ruling looks at the disk.
    if (call.handle != open_file && call.handle != make_folder) await_errands();
    for (LockMode mode = call.lock;; mode = LockMode::alone) {
        if (!context_.lock.take(mode)) return {Reply::Kind::try_later};
        Reply reply = call.handle(call.request);
        context_.lock.put_down();
        if (reply.kind != Reply::Kind::try_alone) return reply;
    }
}

// The filter sends what it refuses here too, so that it can be reported.
Reply Broker::refuse_call(const CallingThread& caller, const seccomp_data& data) {
    const bool is_unlisted = seccomp::refusal_of(verdicts_, data) == seccomp::Refusal::unlisted;
    context_.reporter.report({.kind = DenialKind::syscall,
                              .target = seccomp::describe(data),
                              .reason = {is_unlisted ? Reason::syscall_unlisted : Reason::syscall_forbidden},
                              .can_be_allowed = is_unlisted},
                             &caller);
    return Reply::failure(EPERM);
}

Reply Broker::hand_over(const CallingThread& caller, Reply reply) const {
    if (reply.kind != Reply::Kind::descriptor || !shares_cpu_) return caller.deliver(std::move(reply));
    const OnOurCpu together(caller);
    // In a crew, another thread could serve the caller's next call first.
    reply.may_overtake = reply.may_overtake && !together.holds() && !takes_turns();
    return caller.deliver(std::move(reply));
}

void Broker::take_back(const ResolvedPath& created) {
    if (!context_.lock.take(LockMode::alone)) return;
    // Its folder may have been moved meanwhile, or another file given its name.
    const Result<ResolvedPath> now = resolve_handle(created.handle().or_empty());
    if (now && now->path == created.path && now->status.is_same_file_as(created.status) &&
        !may_be_in_use(*now))
        ::unlinkat(created.folder.get(), created.name.c_str(), 0);
    context_.lock.release();
}

}  // namespace cordon::helper::broker
