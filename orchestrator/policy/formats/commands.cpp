#include "orchestrator/policy/commands/blocked_pattern.hpp"
#include "orchestrator/policy/commands/exclusion.hpp"
#include "orchestrator/policy/formats/readers.hpp"

namespace cordon {
namespace {

template <typename Parse>
void read_pattern(const Field& entry, Parse parse, std::vector<CommandPattern>& patterns) {
    std::string text = entry.text();
    if (const auto parsed = parse(text); !parsed) return entry.reject(parsed.failure().message);
    patterns.push_back({std::move(text), entry.place()});
}

}  // namespace

void read_blocked_commands(const Field& list, CommandRules& rules) {
    for (const Field& entry : list.elements()) read_pattern(entry, BlockedPattern::parse, rules.blocked);
}

void read_excluded_commands(const Field& list, CommandRules& rules) {
    for (const Field& entry : list.elements()) {
        if (entry.is(Json::Kind::object) && entry["line"]) {
            entry.only({"line"});
            rules.excluded.push_back({entry["line"].text(), entry.place(), true});
        } else {
            read_pattern(entry, parse_excluded, rules.excluded);
        }
    }
    // Or any file could extend a trusted one, and exclude what it likes.
    if (!list.elements().empty()) rules.unsandboxed_allowed_by.reset();
}

void read_excluded_lines(const Field& list, CommandRules& rules) {
    for (const Field& entry : list.elements()) rules.excluded.push_back({entry.text(), entry.place(), true});
}

void read_allow_unsandboxed(const Field& field, const std::string& file, CommandRules& rules) {
    if (field) rules.unsandboxed_allowed_by = field.boolean() ? std::optional(file) : std::nullopt;
}

}  // namespace cordon
