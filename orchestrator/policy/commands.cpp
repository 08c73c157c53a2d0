#include "orchestrator/policy/commands.hpp"

#include "orchestrator/policy/blocked_pattern.hpp"
#include "orchestrator/policy/exclusion.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

struct Blocked {
    const CommandPattern* rule;
    BlockedPattern pattern;
};

struct Excluded {
    const CommandPattern* rule;
    std::vector<std::string> words;
    bool is_named = false;  // anywhere in the line, under any path
};

// The readers have refused what does not parse.
template <typename Parsed, typename Parse>
std::vector<Parsed> parse_each(const std::vector<CommandPattern>& rules, Parse parse) {
    std::vector<Parsed> all;
    for (const CommandPattern& rule : rules) {
        if (auto parsed = parse(rule.text)) all.push_back({&rule, std::move(*parsed)});
    }
    return all;
}

bool names(shell::Words entry, const shell::Invocation& invocation) {
    return std::ranges::any_of(invocation.layers, [&](shell::Words words) {
        return words.size() >= entry.size() && base_name(words.front()) == base_name(entry.front()) &&
               std::ranges::equal(entry.subspan(1), words.subspan(1, entry.size() - 1));
    });
}

std::string describe(const CommandPattern& rule) {
    return concat(quote(rule.text), " (", rule.origin, ")");
}

}  // namespace

CommandVerdict judge_command(const std::vector<std::string>& argv, const Policy& policy,
                             const Caller& caller) {
    auto blocked = parse_each<Blocked>(policy.commands.blocked, BlockedPattern::parse);
    auto excluded = parse_each<Excluded>(policy.commands.excluded, parse_excluded);
    const CommandPattern* blocking = nullptr;
    if (!blocked.empty() || !excluded.empty()) {
        shell::for_each_invocation(argv, [&](const shell::Invocation& invocation) {
            for (Blocked& each : blocked) {
                if (blocking == nullptr && each.pattern.advance(invocation)) blocking = each.rule;
            }
            for (Excluded& each : excluded) each.is_named = each.is_named || names(each.words, invocation);
        });
    }
    if (blocking != nullptr) {
        return {CommandVerdict::Kind::blocked, concat("matches the blocked pattern ", describe(*blocking))};
    }

    CommandVerdict inside{CommandVerdict::Kind::sandboxed, "", policy.commands.auto_allow};
    for (const Excluded& each : excluded) {
        if (!each.is_named) continue;
        const std::string rule = concat("matches the excluded command ", describe(*each.rule));
        Result<OutsideCommand> outside = exclude(argv, each.words, policy, caller);
        if (outside) {
            return {CommandVerdict::Kind::excluded, rule, false, std::move(outside->argv),
                    std::move(outside->environment)};
        }
        if (inside.reason.empty()) inside.reason = concat(rule, ", but ", outside.failure().message);
    }
    return inside;
}

}  // namespace cordon
