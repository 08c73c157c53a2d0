#include "orchestrator/engine/run.hpp"

#include <sys/wait.h>

#include <csignal>

namespace cordon {
namespace {

constexpr std::chrono::seconds grace(1);
constexpr std::chrono::seconds patience_with_killing(3);

}  // namespace

bool asks_for_an_end(int signal) {
    return contains(std::array{SIGINT, SIGQUIT, SIGTERM, SIGHUP, SIGKILL}, signal);
}

Run::Run(asio::io_context& loop, std::unique_ptr<Process> process,
         std::optional<std::chrono::milliseconds> timeout, std::unique_ptr<RunLimits> run_limits)
    : run_limits_(std::move(run_limits)),
      process_(std::move(process)),
      alarm_(loop),
      timeout_(timeout),
      leftovers_ended_(loop) {
    if (!timeout) return;
    alarm_.set(*timeout, [this] {
        result_.kill_reason = KillReason::timeout;
        end_tree();
    });
}

void Run::signal(int number, SignalTarget target) {
    if (has_leftovers_ && asks_for_an_end(number)) return end_leftovers();
    signals_sent_.insert(number);
    process_->signal(number, target);
}

void Run::end_tree() {
    if (std::exchange(ending_, true)) return;
    process_->signal(SIGTERM, SignalTarget::tree);
    process_->signal(SIGCONT, SignalTarget::tree);
    alarm_.set(grace, [this] { kill_tree(); });
}

void Run::kill_tree() {
    ending_ = true;
    if (run_limits_) run_limits_->kill_all();
    process_->kill_tree();
    // A tree that forks faster than it can be killed ends with its sandbox.
    alarm_.set(patience_with_killing, [this] {
        is_out_of_hand_ = true;
        process_->abandon();
    });
}

void Run::cancel(Haste haste) {
    if (!result_.kill_reason) result_.kill_reason = KillReason::cancelled;
    if (haste == Haste::at_once) return kill_tree();
    end_tree();
}

void Run::wind_down(bool is_patient) {
    if (is_gone_ || ending_) return;
    if (!is_patient) return end_leftovers();
    std::chrono::milliseconds patience = process_->await_leftovers();
    if (timeout_) {
        const auto left = *timeout_ - (std::chrono::steady_clock::now() - started_);
        patience = std::clamp(std::chrono::duration_cast<std::chrono::milliseconds>(left), {}, patience);
    }
    alarm_.set(patience, [this] { end_leftovers(); });
}

void Run::end_leftovers(std::string_view names) {
    if (ending_) return;
    cut_off_ = concat("ended what the command left running", names.empty() ? "" : ": ", printable(names));
    end_tree();
}

Task<> Run::outlast_leftovers() {
    has_leftovers_ = true;
    const Deferred however_it_ends([this] {
        is_gone_ = true;
        has_leftovers_ = false;
        alarm_.cancel();
        leftovers_ended_.announce();
    });
    try {
        while (!is_gone_) {
            const ProcessEvent event = co_await process_->next_event();
            if (event.kind == ProcessEvent::Kind::lingering) end_leftovers(event.names);
            is_gone_ = event.kind == ProcessEvent::Kind::gone;
        }
    } catch (const Failure&) {
        // A reaper that cannot be understood is let go of, which ends its tree.
        co_return;
    }
}

Task<> Run::await_end_of_leftovers() {
    while (has_leftovers_) co_await leftovers_ended_.wait();
}

void Run::record_exit(int status) {
    result_.signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    result_.exit_code = WIFSIGNALED(status) ? exit_codes::signalled + result_.signal : WEXITSTATUS(status);
    if (!result_.kill_reason && signals_sent_.contains(result_.signal)) {
        result_.kill_reason = KillReason::signal;
    }
    if (result_.kill_reason == KillReason::timeout) result_.exit_code = exit_codes::timeout;
}

Task<RunResult> Run::finish(std::function<void()> on_stop) {
    using Kind = ProcessEvent::Kind;
    // A command that vanishes without a word went down with its reaper or its sandbox.
    int status = SIGKILL;
    for (;;) {
        const ProcessEvent event = co_await process_->next_event();
        if (event.kind == Kind::gone) {
            if (run_limits_) run_limits_->kill_all();
            is_gone_ = true;
            break;
        }
        if (event.kind == Kind::stopped && !ending_ && on_stop) on_stop();
        if (event.kind == Kind::exec_failed) {
            result_.exec_errno = event.value;
            const bool is_absent = event.value == ENOENT || event.value == ENOTDIR;
            status = W_EXITCODE(is_absent ? exit_codes::not_found : exit_codes::not_executable, 0);
            break;
        }
        if (event.kind == Kind::stopped) {
            // A command can stop and go on as fast as it likes.
            co_await give_way();
            continue;
        }
        status = event.value;
        result_.usage = event.usage;
        left_nothing_ = event.kind == Kind::tree_ended;
        is_gone_ = left_nothing_;
        if (left_nothing_) break;
        // The sender may have meant the whole group, which then gets its chance to clean up.
        if (signals_sent_.contains(SIGTERM)) end_tree();
        if (!ending_) break;
    }
    alarm_.cancel();
    record_exit(status);
    result_.duration = std::chrono::steady_clock::now() - started_;
    result_.enforcement = process_->enforcement();
    if (run_limits_) run_limits_->account(result_);
    co_return result_;
}

}  // namespace cordon
