// cordon allow.
#include "orchestrator/audit/line.hpp"
#include "orchestrator/cli/decision.hpp"
#include "orchestrator/cli/options.hpp"
#include "orchestrator/cli/table.hpp"
#include "orchestrator/workspace/saved_rules.hpp"

namespace cordon::cli {
namespace {

std::string scope_of(const SavedRule& rule) {
    return rule.key.empty() ? "all projects" : "this project";
}

int list(const UserContext& caller, bool as_json) {
    const std::vector<SavedRule> rules = saved_rules(caller);
    if (as_json) return print(escaped_json(to_json(rules)) + "\n");
    std::vector<Row> rows{{"FOR", "KIND", "VALUE"}};
    for (const SavedRule& rule : rules)
        rows.push_back({scope_of(rule), std::string(name_of(saved_kind_names, rule.kind)), rule.value});
    if (rules.empty()) log::notice("no saved rule applies here");
    return print(table(std::move(rows)));
}

}  // namespace

int execute(const AllowOptions& options, const UserContext& caller) {
    require_owner(caller, "rules are for their owner to save");
    if (options.lists) return list(caller, options.as_json);
    const auto* kind = std::ranges::find(saved_kind_names, options.kind, &Named<SavedRule::Kind>::name);
    if (kind == saved_kind_names.end())
        throw Failure("say what to allow, as in: cordon allow host example.org");
    const SavedRule rule =
        change_saved_rules({kind->value, options.value, options.is_global, options.removes}, caller,
                           find_workspace(caller, caller.workspace), describe_requester("cli", ::getpid()));
    log::notice(concat(options.removes ? "removed" : "saved", " for ", scope_of(rule), ": ", options.kind,
                       rule.value.empty() ? "" : " ", rule.value,
                       rule.kind == SavedRule::Kind::host
                           ? "; this holds for running commands too"
                           : "; this holds from the next run, and running commands keep what they have"));
    return 0;
}

}  // namespace cordon::cli
