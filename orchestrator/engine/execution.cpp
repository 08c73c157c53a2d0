#include "orchestrator/engine/execution.hpp"

#include <fcntl.h>

#include <csignal>

#include "orchestrator/diagnostics/explain.hpp"
#include "orchestrator/diagnostics/hints.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/tools/tool_run.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;

Task<> dismantle(std::shared_ptr<Sandbox> sandbox) {
    co_await sandbox->close(false, 0s);
}

Failure refusal_of(const std::vector<std::string>& gaps) {
    const auto mentions = [&](std::string_view words) {
        return join(gaps, "\n").find(words) != std::string::npos;
    };
    return Failure(
        R"(nothing ran, as "acceptGaps" is false and this run would have )",
        gaps.size() == 1 ? "a gap: " : "gaps: ", join(gaps, "; "),
        mentions("no cgroup") ? "; for a cgroup, run `cordon service install`" : "",
        mentions("an inherited file can be changed") ? "; pass a pipe instead, as in `| cat > FILE`" : "");
}

}  // namespace

Task<CommandVerdict> judge(Engine* engine, std::vector<std::string> argv, const Policy* policy,
                           const UserContext* caller) {
    constexpr size_t quickly_parsed = size_t{16} * 1024;
    size_t length = 0;
    for (const std::string& word : argv) length += word.size();
    if (policy->commands.excluded.empty() && length <= quickly_parsed) {
        co_return judge_command(argv, *policy, *caller);
    }
    auto work = [words = std::move(argv), rules = *policy, who = *caller] {
        return judge_command(words, rules, who);
    };
    co_return co_await engine->compute(std::move(work));
}

Task<Status> audit(Engine* engine, AuditRecord record, UserContext owner, Environment known) {
    auto work = [line = std::move(record), whose = std::move(owner), variables = std::move(known)] {
        const Result<AuditLog> log = AuditLog::open(whose);
        return log ? log->append(line, variables) : Status(log.failure());
    };
    try {
        co_return co_await engine->compute(std::move(work));
    } catch (const std::exception& failure) {
        co_return error(failure.what());
    }
}

Execution::Execution(Engine& engine, Order order, RunObserver observer)
    : engine_(&engine),
      order_(std::move(order)),
      observer_(std::move(observer)),
      argv_(order_.command.request.argv),
      patience_with_start_(engine.loop()),
      sandbox_(order_.kept) {}

Task<RunResult> Execution::perform() {
    std::exception_ptr failure;
    std::string refusal;
    try {
        co_await carry_out();
    } catch (const std::exception& cause) {
        if (!preparing_.aborted()) {
            failure = std::current_exception();
            refusal = cause.what();
        }
    }
    has_exited_ = true;
    patience_with_start_.cancel();
    order_.command.fds.clear();
    co_await wind_up();

    std::string event = failure ? "refused" : "run";
    const Status recorded = co_await record(std::move(event), std::move(refusal));
    if (failure) std::rethrow_exception(failure);
    if (!recorded) result_.warnings.push_back(concat("not in the audit log: ", recorded.failure().message));
    co_return std::move(result_);
}

Task<> Execution::carry_out() {
    if (!sandbox_) {
        order_.blueprint.load = [load = order_.blueprint.load,
                                 first = module_and_arguments(argv_).front()](const UserContext& caller) {
            PolicySpec spec = load(caller);
            if (spec.runs_wasm) spec.wasm_module = first;
            return spec;
        };
        sandbox_ = co_await Sandbox::open(engine_, order_.blueprint, preparing_);
        for (const std::string& notice : sandbox_->policy().notices) notify(notice);
    }
    const Policy& policy = sandbox_->policy();
    if (observer_.debug) {
        for (const std::string& line : describe_plan(policy, sandbox_->describe())) observer_.debug(line);
    }
    const std::string command_line = join(argv_, " ");
    log_ = std::make_shared<ViolationLog>(policy.ignored_violations, command_line, observer_.violation,
                                          policy.tool);
    if (!policy.tool.empty()) co_await admit_tool();
    choose_timeout();

    CommandVerdict verdict = co_await judge(engine_, argv_, &policy, &sandbox_->blueprint().caller);
    if (verdict.kind == CommandVerdict::Kind::blocked) {
        result_.exit_code = exit_codes::not_executable;
        result_.observed.emplace_back("command");
        result_.violations.push_back({"command", quote(command_line), verdict.reason, {}});
        if (observer_.violation) observer_.violation(result_.violations.back());
        co_return;
    }
    if (preparing_.aborted()) co_return;
    if (observer_.starting) observer_.starting(policy);
    order_.command.request.folder = order_.kept ? order_.blueprint.caller.workspace : policy.workspace;
    if (verdict.kind == CommandVerdict::Kind::excluded) {
        if (!policy.accepts_gaps) throw refusal_of({"an excluded command runs outside the sandbox"});
        co_await start_outside(std::move(verdict));
    } else {
        if (!verdict.reason.empty()) notify(verdict.reason);
        if (policy.wasm.applies) {
            const bool is_module = co_await hand_to_wasm_runtime();
            if (!is_module) co_return;
        }
        co_await start_inside();
    }
    co_await attend();
}

void Execution::choose_timeout() {
    timeout_ = sandbox_->policy().timeout;
    if (order_.timeout) timeout_ = std::min(*order_.timeout, timeout_.value_or(*order_.timeout));
    if (!timeout_ && order_.is_unattended) timeout_ = unattended_timeout;
}

void Execution::begin_start() {
    if (preparing_.aborted()) throw Interrupted("the run was ended before it started");
    is_starting_ = true;
    order_.command.starting = starting_;
    give_start_up_after(timeout_.value_or(1min) + 1s);
}

// Another run's process can stop a command in the moment before its exec.
void Execution::give_start_up_after(std::chrono::milliseconds patience) {
    patience_with_start_.set(patience, [this] {
        if (timeout_ && !result_.kill_reason) {
            result_.kill_reason = KillReason::timeout;
            result_.exit_code = exit_codes::timeout;
            preparing_.abort();
        }
        starting_.abort();
    });
}

Task<> Execution::start_inside() {
    const UserContext& caller = order_.blueprint.caller;
    Environment environment;
    if (order_.kept) {
        environment = co_await sandbox_->environment_for(engine_, &caller);
    } else {
        environment = sandbox_->policy().environment;
    }
    for (const std::string& name : sandbox_->policy().image.host_variables) {
        if (!caller.offered.contains(name)) environment.erase(name);
    }
    std::vector<std::string> withheld;
    std::ranges::copy_if(caller.offered, std::back_inserter(withheld),
                         [&](const std::string& name) { return !environment.contains(name); });
    if (!withheld.empty()) {
        notify(concat("the policy withholds ", join(withheld, ", "), "; to pass one, name it in ",
                      tool_ ? "env:read in the tool's manifest" : R"("env.inherit")"));
    }
    if (sandbox_->policy().wasm.applies) {
        std::erase_if(environment,
                      [&](const auto& variable) { return caller.offered.contains(variable.first); });
    }
    if (tool_) tool_->equip(order_.command.request.passed_fds, order_.command.fds, environment);
    order_.command.request.environment = entries_of(environment);
    if (!sandbox_->policy().accepts_gaps) co_await refuse_gaps();
    begin_start();
    run_ = co_await sandbox_->start(std::move(order_.command), timeout_, log_);
}

Task<> Execution::admit_tool() {
    const Blueprint& blueprint = sandbox_->blueprint();
    ToolRun::Setting setting{sandbox_->policy().tool, sandbox_->policy().environment};
    setting.owner = blueprint.caller;
    setting.vault_owner = blueprint.audited_as;
    setting.requester = order_.requester;
    // No token lets its holder change the vault.
    setting.may_store = !blueprint.vet;
    if (engine_->serves_one_run()) setting.prompting = Prompting::on_the_terminal;
    auto work = [setting] { return std::make_shared<ToolRun>(setting); };
    tool_ = co_await engine_->compute(std::move(work), preparing_);
}

Task<> Execution::store_tools_secrets() {
    auto work = [tool = tool_] { return tool->store_secrets(); };
    const ToolRun::Outcome outcome = co_await engine_->compute(std::move(work));
    for (const std::string& warning : outcome.warnings) log_->warn(warning);
    for (const std::string& name : outcome.not_granted) {
        log_->add(
            lacking_grant({"write", "the secret " + name}, sandbox_->policy().tool, "secret:write", name));
    }
}

Task<bool> Execution::hand_to_wasm_runtime() {
    WasmCall call{.argv = module_and_arguments(argv_), .folder = order_.command.request.folder};
    const UserContext& caller = order_.blueprint.caller;
    const Environment passed = co_await sandbox_->environment_for(engine_, &caller);
    for (const auto& [name, value] : passed) {
        if (caller.offered.contains(name)) {
            call.offered.push_back(concat(name, "=", value));
        } else {
            call.variables.push_back(name);
        }
    }
    auto work = [policy = sandbox_->policy(), call] { return prepare_module(policy, call); };
    std::pair<std::vector<std::string>, int> prepared =
        co_await engine_->compute(std::move(work), preparing_);
    order_.command.request.argv = std::move(prepared.first);
    result_.exec_errno = prepared.second;
    if (prepared.second == 0) co_return true;
    result_.exit_code = prepared.second == ENOENT ? exit_codes::not_found : exit_codes::not_executable;
    co_return false;
}

// Layers are measured as they are applied, when it is too late to hold the command back. So they are first
// applied to one that is the same in all but its name, which no program can have.
Task<> Execution::refuse_gaps() {
    begin_start();
    Command rehearsal{.request = order_.command.request, .starting = starting_};
    rehearsal.request.argv.assign(1, "");
    for (const Fd& fd : order_.command.fds) {
        if (!rehearsal.fds.emplace_back(::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0))) {
            throw Failure(os_error("cannot copy a descriptor"));
        }
    }
    // In a kept sandbox it hears of what earlier runs have left behind.
    const auto unheard = std::make_shared<ViolationLog>();
    const std::shared_ptr<Run> run = co_await sandbox_->start(std::move(rehearsal), timeout_, unheard);
    const std::function<void()> on_stop;
    RunResult measured = co_await run->finish(on_stop);
    co_await run->outlast_leftovers();
    unheard->report(measured);
    for (Violation& violation : measured.violations) log_->add(std::move(violation));
    for (const std::string& warning : measured.warnings) log_->warn(warning);
    list_gaps(measured.enforcement);
    if (!measured.enforcement.gaps.empty()) throw refusal_of(measured.enforcement.gaps);
}

void Execution::list_gaps(Enforcement& enforcement) const {
    const Policy& policy = sandbox_->policy();
    std::ranges::move(network_gaps(policy.network), std::back_inserter(enforcement.gaps));
    if (!policy.accepts_gaps) std::erase(enforcement.gaps, unreported_forks);
}

Task<> Execution::start_outside(CommandVerdict verdict) {
    std::string event = "unsandboxed";
    const Status recorded = co_await record(std::move(event), std::string());
    if (!recorded) {
        throw Failure("an excluded command must be audited, but ", recorded.failure().message);
    }
    notify(concat("running ", quote(verdict.argv.front()), " outside the sandbox: ", verdict.reason));
    control::Request& request = order_.command.request;
    request.argv = std::move(verdict.argv);
    request.environment = entries_of(verdict.environment);
    // A later caller of a kept sandbox does not get to choose where on the host it runs.
    const std::string& workspace = sandbox_->policy().workspace;
    request.folder = locate(request.folder).path;
    if (!is_within(request.folder, workspace)) request.folder = workspace;
    outside_ = co_await open_unconfined(&engine_->loop(), &sandbox_->policy(), &sandbox_->blueprint().caller);
    begin_start();
    std::unique_ptr<Process> process = co_await outside_->start(std::move(order_.command));
    run_ = std::make_shared<Run>(engine_->loop(), std::move(process), timeout_, nullptr);
}

Task<> Execution::attend() {
    patience_with_start_.cancel();
    if (observer_.started) observer_.started(run_->take_terminal(), timeout_);
    if (result_.kill_reason == KillReason::cancelled) run_->cancel(Haste::at_once);
    for (const auto& [number, target] : early_signals_) run_->signal(number, target);
    result_ = co_await run_->finish(observer_.stopped);
    result_.timeout = timeout_;
    if (!order_.kept || outside_) {
        run_->wind_down(true);
        co_await run_->outlast_leftovers();
        if (std::optional<std::string> notice = run_->cut_off()) notices_.push_back(std::move(*notice));
    }
    if (observer_.exited) observer_.exited();
    if (outside_) co_return;
    if (tool_) co_await store_tools_secrets();

    const Policy& policy = sandbox_->policy();
    result_.observed = observed_kinds(policy);
    if (result_.enforcement.limits == "cgroup") result_.observed.emplace_back("limit");
    list_gaps(result_.enforcement);
    if (auto cause = explain_failure(result_, argv_.front(), policy, order_.blueprint.caller)) {
        log_->add(std::move(*cause));
    }
}

Task<> Execution::wind_up() {
    if (outside_) co_await outside_->close();
    if (sandbox_ && !order_.kept) {
        // A container is more than its processes, and podman removes it. Of other backends, a daemon's
        // client could see a folder linger.
        const BackendKind backend = sandbox_->policy().backend;
        const bool is_empty =
            run_ && run_->left_nothing() &&
            (engine_->serves_one_run() ? backend != BackendKind::podman : backend == BackendKind::bwrap);
        const std::chrono::seconds patience = result_.kill_reason || result_.signal != 0 ? 1s : 15s;
        co_await sandbox_->close(is_empty, patience);
        if (is_empty && !engine_->serves_one_run()) detach(engine_->loop(), dismantle(sandbox_));
    } else if (run_ && run_->is_out_of_hand()) {
        notices_.emplace_back(
            "the sandbox was closed, since this run's processes could not be ended otherwise");
        co_await sandbox_->close(false, 1s);
    } else if (run_) {
        sandbox_->adopt_leftovers(run_);
    }
    if (result_.exec_errno != 0) notices_.push_back(describe_exec_failure(argv_.front(), result_.exec_errno));
    result_.warnings = std::move(notices_);
    if (log_) std::exchange(log_, nullptr)->report(result_);
    if (observer_.debug) {
        for (const std::string& gap : result_.enforcement.gaps) observer_.debug(concat("gap: ", gap));
    }
}

Task<Status> Execution::record(std::string event, std::string refusal) {
    AuditRecord entry;
    if (event == "run") entry.result = to_json(result_);
    entry.event = std::move(event);
    entry.caller = order_.requester;
    if (sandbox_ && !sandbox_->policy().tool.empty())
        entry.caller.set("tool", Json::bytes(sandbox_->policy().tool));
    entry.argv = argv_;
    entry.folder = order_.blueprint.caller.workspace;
    entry.sandbox = order_.kept_name;
    entry.policy_digest = sandbox_ ? sandbox_->digest() : "";
    entry.error = std::move(refusal);
    const Blueprint& blueprint = sandbox_ ? sandbox_->blueprint() : order_.blueprint;
    // Not a holder's, who could blank out its command by making a secret of each word.
    Environment known = (blueprint.vet ? blueprint.audited_as : order_.blueprint.caller).environment;
    if (sandbox_ && !blueprint.vet)
        known.insert(sandbox_->policy().environment.begin(), sandbox_->policy().environment.end());
    co_return co_await audit(engine_, std::move(entry), blueprint.audited_as, std::move(known));
}

void Execution::signal(int number, SignalTarget target) {
    if (has_exited_) {
        if (asks_for_an_end(number) && sandbox_ && !order_.kept) sandbox_->cut_connections();
    } else if (run_) {
        run_->signal(number, target);
    } else {
        const std::pair early(number, target);
        if (!contains(early_signals_, early)) early_signals_.push_back(early);
        const uint64_t bit = uint64_t{1} << static_cast<unsigned>(number - 1);
        if (asks_for_an_end(number) && (order_.command.request.ignored_signals & bit) == 0) {
            end_before_start(KillReason::signal, number);
        }
    }
}

void Execution::cancel(Haste haste) {
    if (has_exited_) return signal(SIGTERM, SignalTarget::command);
    if (run_) return run_->cancel(haste);
    end_before_start(KillReason::cancelled, SIGTERM);
}

void Execution::end_before_start(KillReason reason, int number) {
    result_.kill_reason = reason;
    result_.signal = number;
    result_.exit_code = exit_codes::signalled + number;
    if (is_starting_ && !preparing_.aborted()) give_start_up_after(2s);
    preparing_.abort();
}

void Execution::notify(const std::string& text) {
    if (observer_.notice) return observer_.notice(text);
    notices_.push_back(text);
}

}  // namespace cordon
