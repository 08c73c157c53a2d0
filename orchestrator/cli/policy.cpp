// cordon policy show, cordon policy check, cordon check.
#include "orchestrator/backends/bwrap/plan.hpp"
#include "orchestrator/backends/seatbelt/profile.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/diagnostics/wording.hpp"
#include "orchestrator/policy/formats/show.hpp"
#include "orchestrator/policy/resolve/helper_form.hpp"
#include "orchestrator/support/failure.hpp"
#include "orchestrator/support/log.hpp"
#include "orchestrator/tools/build_spec.hpp"
#include "orchestrator/workspace/saved_rules.hpp"
#include "proto/base/fd.hpp"

namespace cordon::cli {

int execute(const ShowOptions& options, const UserContext& caller) {
    PolicyFiles files;
    PolicySpec spec = build_spec(options.policy, caller, files);
    if (!options.for_helper) {
        spec = with_saved_rules(std::move(spec), caller);
    } else {
        spec.on_protected = OnProtected::refuse;
        // The helper alone would have to lend the host's own folders.
        spec.discover.erase(Discovery::home);
        spec.discover.erase(Discovery::machine);
    }
    const Policy policy = resolve(spec, caller);
    for (const std::string& notice : policy.notices) log::notice(notice);
    if (!options.for_helper) {
        or_throw(
            write_all(STDOUT_FILENO, to_text(to_json(policy, spec, caller), JsonLayout::indented) + "\n"));
        return 0;
    }
    const HelperForm form = helper_form(policy, spec);
    const std::string text = to_text(to_json(form.policy), JsonLayout::indented) + "\n";
    if (text.size() > helper_policy_limit) {
        throw Failure("the policy is larger than the helper's 64 KiB; allow fewer paths");
    }
    log::notice(form.warning);
    or_throw(write_all(STDOUT_FILENO, text));
    return 0;
}

int execute(const CheckOptions& options, const UserContext& caller) {
    PolicyFiles files;
    PolicySpec spec = with_saved_rules(build_spec(options.policy, caller, files), caller);
    spec.is_only_checked = true;
    const Policy policy = resolve(spec, caller);
    for (const std::string& notice : policy.notices) log::notice(notice);
    std::string text = concat(printable(options.policy.source), ": ok\n");
    const std::vector<Gap> gaps =
        policy.backend == BackendKind::seatbelt ? seatbelt::gaps_of(policy) : bwrap::make_plan(policy).gaps;
    for (const std::string& gap : in_words(gaps)) text += concat("gap: ", gap, "\n");
    or_throw(write_all(STDOUT_FILENO, text));
    return 0;
}

int execute(const CommandCheckOptions& options, const UserContext& caller) {
    PolicyFiles files;
    const CommandVerdict verdict = judge_command(
        options.argv, resolve(with_saved_rules(build_spec(options.policy, caller, files), caller), caller),
        caller);
    const std::string plain = concat(name_of(verdict_names, verdict.kind), verdict.reason.empty() ? "" : " (",
                                     printable(verdict.reason), verdict.reason.empty() ? "" : ")",
                                     verdict.may_skip_prompt ? " and needs no prompt" : "");
    or_throw(write_all(STDOUT_FILENO, (options.as_json ? to_text(to_json(verdict)) : plain) + "\n"));
    return 0;
}

}  // namespace cordon::cli
