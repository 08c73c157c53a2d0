// The first stage: whether a command may run, and under which policy.
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/engine/stages.hpp"
#include "orchestrator/policy/commands/wasm.hpp"
#include "orchestrator/tools/tool_run.hpp"

namespace cordon {
namespace {

using Timeout = std::optional<std::chrono::milliseconds>;

Timeout timeout_for(Timeout ordered, bool is_unattended, Timeout of_policy) {
    if (ordered) return std::min(*ordered, of_policy.value_or(*ordered));
    return !of_policy && is_unattended ? unattended_timeout : of_policy;
}

Task<std::shared_ptr<Sandbox>> open_sandbox(Assignment* assignment) {
    Blueprint blueprint = assignment->order.blueprint;
    blueprint.load = [load = blueprint.load, ordered = assignment->order.timeout,
                      is_unattended = assignment->order.is_unattended,
                      first = module_and_arguments(assignment->argv).front()](const UserContext& caller) {
        PolicySpec spec = load(caller);
        if (spec.runs_wasm) spec.wasm_module = first;
        spec.deadline = {timeout_for(ordered, is_unattended, spec.timeout), std::chrono::steady_clock::now()};
        return spec;
    };
    return Sandbox::open(assignment->engine, std::move(blueprint), assignment->preparing);
}

Task<std::shared_ptr<ToolRun>> admit_tool(const Assignment* assignment, const Admission* admission) {
    const Requester& opener = admission->sandbox->blueprint().requester;
    ToolRun::Setting setting{admission->policy->tool, admission->policy->environment};
    setting.owner = opener.user;
    setting.vault_owner = opener.owner;
    setting.requester = assignment->order.blueprint.requester.description;
    // No token lets its holder change the vault.
    setting.may_store = !opener.holds_token() && !assignment->order.errand;
    if (assignment->engine->serves_one_run()) setting.prompting = Prompting::on_the_terminal;
    auto work = [setting] { return std::make_shared<ToolRun>(setting); };
    co_return co_await assignment->engine->compute(std::move(work), assignment->preparing);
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

Task<> admit(Assignment* assignment, Admission* admission) {
    if (!admission->sandbox) {
        admission->sandbox = co_await open_sandbox(assignment);
        for (const std::string& notice : admission->sandbox->policy().notices) assignment->notify(notice);
    }
    admission->policy = admission->sandbox->shared_policy();
    const Policy& policy = *admission->policy;
    const RunObserver& observer = assignment->observer;
    if (observer.debug) {
        for (const std::string& line : describe_plan(policy, admission->sandbox->describe()))
            observer.debug(line);
    }
    auto on_first = [tell = observer.violation,
                     workspace = admission->sandbox->workspace()](const Violation& violation) {
        tell_watcher(workspace, violation);
        if (tell) tell(violation);
    };
    admission->log = std::make_shared<ViolationLog>(policy.ignored_violations, join(assignment->argv, " "),
                                                    std::move(on_first), policy.tool);
    admission->timeout =
        timeout_for(assignment->order.timeout, assignment->order.is_unattended, policy.timeout);
    if (!policy.tool.empty()) admission->tool = co_await admit_tool(assignment, admission);
    if (assignment->order.errand) co_return;
    admission->verdict = co_await judge(assignment->engine, assignment->argv, &policy,
                                        &admission->sandbox->blueprint().requester.user);
}

}  // namespace cordon
