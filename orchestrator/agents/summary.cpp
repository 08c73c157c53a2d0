#include "orchestrator/agents/summary.hpp"

#include "orchestrator/diagnostics/summary.hpp"
#include "orchestrator/support/shell_word.hpp"

namespace cordon::agents {
namespace {

constexpr size_t most_hosts = 8;

std::string describe_changes(const std::string& agent, const undo::Outcome& changes) {
    std::vector<std::string> counts;
    if (changes.added > 0) counts.push_back(concat(changes.added, " added"));
    if (changes.modified > 0) counts.push_back(concat(changes.modified, " modified"));
    if (changes.removed > 0) counts.push_back(concat(changes.removed, " removed"));
    return concat(agent, " changed files: ", join(counts, ", "),
                  "; `cordon history` lists them, and `cordon undo ", changes.first_step,
                  "` takes them back");
}

}  // namespace

std::vector<std::string> summarise_session(const std::string& agent, RunResult result, bool quiet) {
    std::vector<std::string> hosts;
    std::erase_if(result.violations, [&](const Violation& violation) {
        if (violation.remedy.kind != Remedy::allow_host) return false;
        if (!contains(hosts, violation.remedy.subject)) hosts.push_back(violation.remedy.subject);
        return true;
    });
    const undo::Outcome& changes = result.changes;
    std::vector<std::string> lines;
    if (changes.added + changes.modified + changes.removed > 0 && changes.first_step != 0 && !quiet)
        lines.push_back(describe_changes(agent, changes));
    // That line has said it.
    result.changes.destroyed = 0;
    for (std::string& line : summarise(result, quiet)) lines.push_back(std::move(line));
    if (quiet) return lines;
    const std::string_view way = result.takes_saved_rules ? "cordon allow host " : "--allow-host ";
    for (const std::string& host : std::span(hosts).first(std::min(hosts.size(), most_hosts)))
        lines.push_back(concat("denied: ", host, "; allow it with `", way, shell_word(host), "`"));
    if (hosts.size() > most_hosts)
        lines.push_back(
            concat("and ", hosts.size() - most_hosts, " more hosts; `cordon log --json` has them"));
    return lines;
}

}  // namespace cordon::agents
