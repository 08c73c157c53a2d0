// The third stage: waiting for the command, and clearing up after it.
#include <csignal>

#include "orchestrator/diagnostics/explain.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/engine/stages.hpp"
#include "orchestrator/tools/tool_run.hpp"

namespace cordon {
namespace {

using namespace std::chrono_literals;

Task<> dismantle(std::shared_ptr<Sandbox> sandbox) {
    co_await sandbox->close(false, 0s);
}

Task<> store_tools_secrets(Engine* engine, const Admission* admission) {
    auto work = [tool = admission->tool] { return tool->store_secrets(); };
    const ToolRun::Outcome outcome = co_await engine->compute(std::move(work));
    for (const std::string& warning : outcome.warnings) admission->log->warn(warning);
    for (const std::string& name : outcome.not_granted) {
        admission->log->add({DenialKind::write,
                             "the secret " + name,
                             {Reason::not_granted, {admission->policy->tool}},
                             {Remedy::grant_secret, name}});
    }
}

// After a failed exec this looks for the program, by a path that may be a command's.
Task<std::optional<Violation>> find_cause(const Assignment* assignment, const Admission* admission,
                                          const RunResult* result) {
    const UserContext& user = assignment->order.blueprint.requester.user;
    if (assignment->order.errand && result->exec_errno != 0) co_return std::nullopt;
    if (result->exec_errno == 0)
        co_return explain_failure(*result, assignment->argv.front(), *admission->policy, user);
    const auto work = [ended = *result, program = assignment->argv.front(), policy = admission->policy,
                       user] { return explain_failure(ended, program, *policy, user); };
    try {
        co_return co_await assignment->engine->compute(work);
    } catch (const std::exception&) {
        // The run has its result, with or without a cause.
        co_return std::nullopt;
    }
}

// Those whose first word is in the command line, as for NPM_TOKEN and `npm publish`.
void put_likely_first(std::vector<std::string>& names, const std::vector<std::string>& argv) {
    const std::string line = ascii_lower(join(argv, " "));
    std::ranges::sort(names, {}, [&](const std::string& name) {
        return std::pair(line.find(ascii_lower(name.substr(0, name.find('_', 1)))) == std::string::npos,
                         name);
    });
}

Task<> list_held(Assignment* assignment, const Admission* admission, const Launched* launched,
                 RunResult* result) {
    try {
        if (Holding* holding = admission->sandbox->holding())
            result->held = co_await holding->waiting_since(launched->held_before);
    } catch (const Failure& cause) {
        assignment->notices.push_back(
            concat("cannot tell which changes wait for your review: ", cause.what()));
    }
}

}  // namespace

Task<> attend(Assignment* assignment, const Admission* admission, const Launched* launched,
              RunResult* result) {
    Run& run = *launched->run;
    *result = co_await run.finish(assignment->observer.stopped);
    result->timeout = admission->timeout;
    if (!assignment->order.kept || launched->outside) {
        run.wind_down(true);
        co_await run.outlast_leftovers();
        if (std::optional<std::string> notice = run.cut_off())
            assignment->notices.push_back(std::move(*notice));
    }
    co_await admission->sandbox->await_explanations();
    if (assignment->observer.exited) assignment->observer.exited();
    if (launched->outside) co_return;
    if (admission->tool) co_await store_tools_secrets(assignment->engine, admission);

    result->takes_saved_rules = admission->sandbox->spec().takes_saved_rules;
    if (!assignment->order.errand && assignment->order.names_withheld && result->exit_code != 0 &&
        result->signal == 0 && result->exec_errno == 0 && !result->kill_reason) {
        result->withheld = admission->sandbox->withheld_from(assignment->order.blueprint.requester.user);
        put_likely_first(result->withheld, assignment->argv);
    }
    result->observed = observed_kinds(*admission->policy);
    if (result->enforcement.limits == "cgroup") result->observed.emplace_back("limit");
    complete_gaps(*admission->policy, result->enforcement);
    std::optional<Violation> cause = co_await find_cause(assignment, admission, result);
    if (cause) admission->log->add(std::move(*cause));
}

Task<> wind_up(Assignment* assignment, Admission* admission, const Launched* launched, RunResult* result) {
    if (launched->outside) co_await launched->outside->close();
    if (admission->sandbox && !assignment->order.kept) {
        // A container is more than its processes, and podman removes it. Of other backends, a daemon's
        // client could see a folder linger.
        const BackendKind backend = admission->sandbox->policy().backend;
        const bool is_empty = launched->run && launched->run->left_nothing() &&
                              (assignment->engine->serves_one_run() ? backend != BackendKind::podman
                                                                    : backend == BackendKind::bwrap);
        const std::chrono::seconds patience = result->kill_reason || result->signal != 0 ? 1s : 15s;
        co_await admission->sandbox->close(is_empty, patience);
        if (is_empty && !assignment->engine->serves_one_run())
            detach(assignment->engine->loop(), dismantle(admission->sandbox));
    } else if (launched->run && launched->run->is_out_of_hand()) {
        assignment->notices.emplace_back(
            "the sandbox was closed, since this run's processes could not be ended otherwise");
        co_await admission->sandbox->close(false, 1s);
    } else if (launched->run) {
        admission->sandbox->adopt_leftovers(launched->run);
    }
    if (launched->recording) {
        Recording::Notify later = admission->sandbox->warner();
        result->changes = co_await launched->recording->finish(std::move(later));
    }
    if (launched->run && !launched->outside) co_await list_held(assignment, admission, launched, result);
    if (result->exec_errno != 0)
        assignment->notices.push_back(describe_exec_failure(assignment->argv.front(), result->exec_errno));
    if (admission->sandbox) co_await admission->sandbox->await_explanations();
    result->warnings = std::move(assignment->notices);
    if (admission->log) std::exchange(admission->log, nullptr)->report(*result);
    if (assignment->observer.debug) {
        for (const std::string& gap : in_words(result->enforcement.gaps))
            assignment->observer.debug(concat("gap: ", gap));
    }
}

}  // namespace cordon
