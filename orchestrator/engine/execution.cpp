#include "orchestrator/engine/execution.hpp"

#include <csignal>

namespace cordon {

using namespace std::chrono_literals;

Execution::Execution(Engine& engine, Order order, RunObserver observer)
    : assignment_{&engine, std::move(order), std::move(observer)}, patience_with_start_(engine.loop()) {
    const std::optional<Errand>& errand = assignment_.order.errand;
    assignment_.argv = errand ? errand->words : assignment_.order.command.request.argv;
    admission_.sandbox = assignment_.order.kept;
}

Task<RunResult> Execution::perform() {
    std::exception_ptr failure;
    AuditRecord entry;
    try {
        co_await carry_out();
    } catch (const OutOfTime& cause) {
        result_.kill_reason = KillReason::timeout;
        result_.exit_code = exit_codes::timeout;
        result_.timeout = cause.timeout;
        assignment_.notices.emplace_back(cause.what());
    } catch (const std::exception& cause) {
        if (!assignment_.preparing.aborted()) {
            failure = std::current_exception();
            entry.error = cause.what();
        }
    }
    has_exited_ = true;
    patience_with_start_.cancel();
    assignment_.order.command.fds.clear();
    co_await wind_up(&assignment_, &admission_, &launched_, &result_);

    if (assignment_.order.errand && !failure) co_return std::move(result_);
    entry.event = failure ? "refused" : "run";
    if (!failure) entry.result = to_json(result_);
    const Status recorded = co_await record(&assignment_, &admission_, std::move(entry));
    if (failure) std::rethrow_exception(failure);
    if (!recorded) result_.warnings.push_back(concat("not in the audit log: ", recorded.failure().message));
    co_return std::move(result_);
}

Task<> Execution::carry_out() {
    const RunObserver& observer = assignment_.observer;
    co_await admit(&assignment_, &admission_);
    if (admission_.verdict.kind == CommandVerdict::Kind::blocked) {
        result_.exit_code = exit_codes::not_executable;
        result_.observed.emplace_back("command");
        result_.violations.push_back({DenialKind::command,
                                      quote(join(assignment_.argv, " ")),
                                      {Reason::command_blocked, {admission_.verdict.reason}}});
        if (observer.violation) observer.violation(result_.violations.back());
        co_return;
    }
    if (assignment_.preparing.aborted()) co_return;

    std::function<void()> on_starting = [this] { begin_start(); };
    co_await launch(&assignment_, &admission_, std::move(on_starting), &launched_);
    if (!launched_.run) {
        result_.exec_errno = launched_.exec_errno;
        result_.exit_code = result_.exec_errno == ENOENT ? exit_codes::not_found : exit_codes::not_executable;
        co_return;
    }

    patience_with_start_.cancel();
    if (observer.started) observer.started(launched_.run->take_terminal(), admission_.timeout);
    if (result_.kill_reason == KillReason::cancelled) launched_.run->cancel(Haste::at_once);
    for (const auto& [number, target] : early_signals_) launched_.run->signal(number, target);
    co_await attend(&assignment_, &admission_, &launched_, &result_);
}

void Execution::begin_start() {
    if (assignment_.preparing.aborted()) throw Interrupted("the run was ended before it started");
    is_starting_ = true;
    assignment_.order.command.starting = starting_;
    give_start_up_after(admission_.timeout.value_or(1min) + 1s);
}

// Another run's process can stop a command in the moment before its exec.
void Execution::give_start_up_after(std::chrono::milliseconds patience) {
    patience_with_start_.set(patience, [this] {
        if (admission_.timeout && !result_.kill_reason) {
            result_.kill_reason = KillReason::timeout;
            result_.exit_code = exit_codes::timeout;
            assignment_.preparing.abort();
        }
        starting_.abort();
    });
}

void Execution::signal(int number, SignalTarget target) {
    if (has_exited_) {
        if (asks_for_an_end(number) && admission_.sandbox && !assignment_.order.kept)
            admission_.sandbox->cut_connections();
    } else if (launched_.run) {
        launched_.run->signal(number, target);
    } else {
        const std::pair early(number, target);
        if (!contains(early_signals_, early)) early_signals_.push_back(early);
        const uint64_t bit = uint64_t{1} << static_cast<unsigned>(number - 1);
        if (asks_for_an_end(number) && (assignment_.order.command.request.ignored_signals & bit) == 0) {
            end_before_start(KillReason::signal, number);
        }
    }
}

void Execution::cancel(Haste haste) {
    if (has_exited_) return signal(SIGTERM, SignalTarget::command);
    if (launched_.run) return launched_.run->cancel(haste);
    end_before_start(KillReason::cancelled, SIGTERM);
}

void Execution::end_before_start(KillReason reason, int number) {
    result_.kill_reason = reason;
    result_.signal = number;
    result_.exit_code = exit_codes::signalled + number;
    if (is_starting_ && !assignment_.preparing.aborted()) give_start_up_after(2s);
    assignment_.preparing.abort();
}

}  // namespace cordon
