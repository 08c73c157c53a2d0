#include "orchestrator/policy/commands/commands.hpp"

#include "orchestrator/policy/commands/blocked_pattern.hpp"
#include "orchestrator/policy/commands/exclusion.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

struct Blocked {
    const CommandPattern* rule;
    BlockedPattern pattern;
};

struct Excluded {
    const CommandPattern* rule;
    CommandPattern by_base_name;
    bool is_named = false;  // anywhere in the line, under any path
};

// The readers have refused what does not parse.
std::vector<Blocked> parse_each(const std::vector<CommandPattern>& rules) {
    std::vector<Blocked> all;
    for (const CommandPattern& rule : rules) {
        if (auto parsed = BlockedPattern::parse(rule.text)) all.push_back({&rule, std::move(*parsed)});
    }
    return all;
}

Excluded prepare(const CommandPattern& rule) {
    Excluded excluded{&rule, rule};
    std::string& text = excluded.by_base_name.text;
    const size_t slash = text.substr(0, text.find_first_of(" '\"\\*")).rfind('/');
    if (slash != std::string::npos) text.erase(0, slash + 1);
    return excluded;
}

bool is_named_by(const Excluded& entry, const shell::Invocation& invocation) {
    return std::ranges::any_of(invocation.layers, [&](shell::Words words) {
        if (words.empty()) return false;
        std::vector<std::string> plain(words.begin(), words.end());
        plain.front() = base_name(words.front());
        return matches_excluded(*entry.rule, words) || matches_excluded(entry.by_base_name, plain);
    });
}

std::string describe(const CommandPattern& rule) {
    return concat(quote(rule.text), " (", rule.origin, ")");
}

}  // namespace

CommandVerdict judge_command(const std::vector<std::string>& argv, const Policy& policy,
                             const UserContext& caller) {
    std::vector<Blocked> blocked = parse_each(policy.commands.blocked);
    std::vector<Excluded> excluded;
    std::ranges::transform(policy.commands.excluded, std::back_inserter(excluded), prepare);
    const CommandPattern* blocking = nullptr;
    if (!blocked.empty() || !excluded.empty()) {
        shell::for_each_invocation(argv, [&](const shell::Invocation& invocation) {
            for (Blocked& each : blocked) {
                if (blocking == nullptr && each.pattern.advance(invocation)) blocking = each.rule;
            }
            for (Excluded& each : excluded) each.is_named = each.is_named || is_named_by(each, invocation);
        });
    }
    if (blocking != nullptr) {
        return {CommandVerdict::Kind::blocked, concat("matches the blocked pattern ", describe(*blocking))};
    }

    CommandVerdict inside{CommandVerdict::Kind::sandboxed, "", policy.commands.auto_allow};
    for (const Excluded& each : excluded) {
        if (!each.is_named) continue;
        const std::string rule = concat("matches the excluded command ", describe(*each.rule));
        Result<OutsideCommand> outside = exclude(argv, *each.rule, policy, caller);
        if (outside) {
            return {CommandVerdict::Kind::excluded, rule, false, std::move(outside->argv),
                    std::move(outside->environment)};
        }
        if (inside.reason.empty()) inside.reason = concat(rule, ", but ", outside.failure().message);
    }
    return inside;
}

}  // namespace cordon
