// The second stage: starting the command.
#include <fcntl.h>

#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/engine/stages.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/tools/tool_run.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

Failure refusal_of(const std::vector<Gap>& gaps) {
    return Failure(
        R"(nothing ran, as "acceptGaps" is false and this run would have )",
        gaps.size() == 1 ? "a gap: " : "gaps: ", join(in_words(gaps), "; "),
        std::ranges::any_of(gaps, &Gap::is_for_want_of_cgroup)
            ? "; for a cgroup, run `cordon service install`"
            : "",
        contains(gaps, Gap{Gap::inherited_file}) ? "; pass a pipe instead, as in `| cat > FILE`" : "");
}

// With its variables, and a tool's descriptors.
Task<> equip(Assignment* assignment, const Admission* admission) {
    const UserContext& caller = assignment->order.blueprint.requester.user;
    Environment environment;
    if (assignment->order.kept) {
        environment = co_await admission->sandbox->environment_for(&caller);
    } else {
        environment = admission->policy->environment;
    }
    for (const std::string& name : admission->policy->image.host_variables) {
        if (!caller.offered.contains(name)) environment.erase(name);
    }
    std::vector<std::string> withheld;
    std::ranges::copy_if(caller.offered, std::back_inserter(withheld),
                         [&](const std::string& name) { return !environment.contains(name); });
    if (!withheld.empty()) {
        assignment->notify(concat("the policy withholds ", join(withheld, ", "), "; to pass one, name it in ",
                                  admission->tool ? "env:read in the tool's manifest" : R"("env.inherit")"));
    }
    if (admission->policy->wasm.applies) {
        std::erase_if(environment,
                      [&](const auto& variable) { return caller.offered.contains(variable.first); });
    }
    if (admission->tool)
        admission->tool->equip(assignment->order.command.request.passed_fds, assignment->order.command.fds,
                               environment);
    assignment->order.command.request.environment = entries_of(environment);
}

// Returns the errno if it is no module.
Task<int> hand_to_wasm_runtime(Assignment* assignment, const Admission* admission) {
    WasmCall call{.argv = module_and_arguments(assignment->argv),
                  .folder = assignment->order.command.request.folder};
    const UserContext& caller = assignment->order.blueprint.requester.user;
    const Environment passed = co_await admission->sandbox->environment_for(&caller);
    for (const auto& [name, value] : passed) {
        if (caller.offered.contains(name)) {
            call.offered.push_back(concat(name, "=", value));
        } else {
            call.variables.push_back(name);
        }
    }
    auto work = [policy = admission->policy, call] { return prepare_module(*policy, call); };
    std::pair<std::vector<std::string>, int> prepared =
        co_await assignment->engine->compute(std::move(work), assignment->preparing);
    assignment->order.command.request.argv = std::move(prepared.first);
    co_return prepared.second;
}

// Layers are measured as they are applied, when it is too late to hold the command back. So they are first
// applied to one that is the same in all but its name, which no program can have.
Task<> refuse_gaps(Assignment* assignment, const Admission* admission) {
    Command rehearsal{.request = assignment->order.command.request,
                      .starting = assignment->order.command.starting};
    rehearsal.request.argv.assign(1, "");
    for (const Fd& fd : assignment->order.command.fds) {
        if (!rehearsal.fds.emplace_back(::fcntl(fd.get(), F_DUPFD_CLOEXEC, 0))) {
            throw Failure(os_error("cannot copy a descriptor"));
        }
    }
    // In a kept sandbox it hears of what earlier runs have left behind.
    const auto unheard = std::make_shared<ViolationLog>();
    const std::shared_ptr<Run> run =
        co_await admission->sandbox->start(std::move(rehearsal), admission->timeout, unheard);
    const std::function<void()> on_stop;
    RunResult measured = co_await run->finish(on_stop);
    co_await run->outlast_leftovers();
    co_await admission->sandbox->await_explanations();
    unheard->report(measured);
    for (Violation& violation : measured.violations) admission->log->add(std::move(violation));
    for (const std::string& warning : measured.warnings) admission->log->warn(warning);
    complete_gaps(*admission->policy, measured.enforcement);
    if (!measured.enforcement.gaps.empty()) throw refusal_of(measured.enforcement.gaps);
}

Task<> start_outside(Assignment* assignment, const Admission* admission, std::function<void()> on_starting,
                     Launched* launched) {
    const CommandVerdict& verdict = admission->verdict;
    if (!admission->policy->accepts_gaps) throw refusal_of({{Gap::would_run_outside}});
    AuditRecord entry{.event = "unsandboxed"};
    const Status recorded = co_await record(assignment, admission, std::move(entry));
    if (!recorded) {
        throw Failure("an excluded command must be audited, but ", recorded.failure().message);
    }
    assignment->notify(
        concat("running ", quote(verdict.argv.front()), " outside the sandbox: ", verdict.reason));
    control::Request& request = assignment->order.command.request;
    request.argv = verdict.argv;
    request.environment = entries_of(verdict.environment);
    // A later caller of a kept sandbox does not get to choose where on the host it runs.
    const std::string& workspace = admission->policy->workspace;
    request.folder = locate(request.folder).path;
    if (!is_within(request.folder, workspace)) request.folder = workspace;
    launched->outside = co_await open_unconfined(&assignment->engine->loop(), admission->policy.get(),
                                                 &admission->sandbox->blueprint().requester.user);
    on_starting();
    std::unique_ptr<Process> process =
        co_await launched->outside->start(std::move(assignment->order.command));
    launched->run =
        std::make_shared<Run>(assignment->engine->loop(), std::move(process), admission->timeout, nullptr);
}

// In whole tenths of a second, so that a usual start takes nothing off.
std::optional<std::chrono::milliseconds> time_left(const Assignment* assignment, const Admission* admission) {
    if (!admission->timeout || assignment->order.kept) return admission->timeout;
    using Tenths = std::chrono::duration<int64_t, std::deci>;
    const Tenths spent = std::chrono::floor<Tenths>(admission->sandbox->resolving_took());
    return std::max(*admission->timeout - spent, std::chrono::milliseconds(1));
}

void prepare_recording(Assignment* assignment, const Admission* admission, Launched* launched) {
    launched->recording = std::make_shared<Recording>(
        *assignment->engine, admission->sandbox->workspace(), admission->policy, assignment->argv,
        known_secrets(assignment->order.blueprint.requester, admission->sandbox.get()),
        [assignment](const std::string& text) { assignment->notify(text); });
    if (const std::optional<Errand>& errand = assignment->order.errand)
        launched->recording->continue_step(errand->continued_step);
    assignment->order.command.events.record = [recording = launched->recording](Fd requests, Fd notes) {
        recording->start(std::move(requests), std::move(notes));
    };
}

}  // namespace

Task<> launch(Assignment* assignment, const Admission* admission, std::function<void()> on_starting,
              Launched* launched) {
    const Policy& policy = *admission->policy;
    Order& order = assignment->order;
    if (assignment->observer.starting) assignment->observer.starting(policy);
    order.command.request.folder = order.kept ? order.blueprint.requester.user.workspace : policy.workspace;
    if (admission->verdict.kind == CommandVerdict::Kind::excluded) {
        co_return co_await start_outside(assignment, admission, std::move(on_starting), launched);
    }
    if (!admission->verdict.reason.empty()) assignment->notify(admission->verdict.reason);
    if (policy.wasm.applies) launched->exec_errno = co_await hand_to_wasm_runtime(assignment, admission);
    if (launched->exec_errno != 0) co_return;
    if (!order.errand) co_await equip(assignment, admission);
    if (Holding* holding = admission->sandbox->holding()) launched->held_before = co_await holding->prepare();
    if (!policy.accepts_gaps) {
        on_starting();
        co_await refuse_gaps(assignment, admission);
    }
    on_starting();
    if (policy.broker.mode.records()) prepare_recording(assignment, admission, launched);
    if (launched->recording && !order.only_step.empty()) launched->recording->make_one_step(order.only_step);
    launched->run = co_await admission->sandbox->start(std::move(order.command),
                                                       time_left(assignment, admission), admission->log);
}

void complete_gaps(const Policy& policy, Enforcement& enforcement) {
    std::ranges::move(network_gaps(policy.network), std::back_inserter(enforcement.gaps));
    const auto is_hosts_tree = [&](const PathRule& rule) {
        return names_writing(rule.access) && !rule.origin.is(Origin::cache) &&
               policy.rules.decide(rule.path).write;
    };
    if (policy.undo.is_on && !policy.broker.mode.records() && policy.accepts_gaps &&
        std::ranges::any_of(policy.rules.allow(), is_hosts_tree)) {
        enforcement.gaps.push_back({Gap::no_undo});
    }
    // Like the lack of undo, this leaves nothing unguarded.
    if (!policy.accepts_gaps) std::erase(enforcement.gaps, Gap{Gap::forks_unreported});
}

}  // namespace cordon
