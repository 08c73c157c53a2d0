#include "orchestrator/policy/resolve/expand.hpp"

#include "orchestrator/support/failure.hpp"
#include "proto/rules/glob.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

[[noreturn]] void refuse(const WrittenRule& rule, std::string_view reason) {
    throw Failure(rule.origin, ": the path ", quote(rule.path), " ", reason);
}

// Takes `NAME` or `{NAME}` off the front.
std::string_view take_variable_name(std::string_view& text) {
    constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789_";
    const size_t start = text.starts_with('{') ? 1 : 0;
    const std::string_view name = text.substr(start, text.find_first_not_of(letters, start) - start);
    if (start == 1 && !text.substr(1 + name.size()).starts_with('}')) return {};
    text.remove_prefix(name.size() + 2 * start);
    return name;
}

std::string with_variables(std::string_view text, bool in_pattern, const WrittenRule& rule,
                           const UserContext& caller) {
    std::string expanded;
    for (size_t dollar = 0; (dollar = text.find('$')) != std::string_view::npos;) {
        expanded += text.substr(0, dollar);
        text.remove_prefix(dollar + 1);
        if (text.starts_with('$')) {
            expanded += '$';
            text.remove_prefix(1);
            continue;
        }
        const std::string_view name = take_variable_name(text);
        if (name.empty()) refuse(rule, "has a $ that starts no variable; write $$ for a dollar sign");
        const std::optional<std::string> value = name == "PWD" ? caller.workspace : caller.variable(name);
        if (!value) refuse(rule, concat("uses $", name, ", which is not set; write $$ for a dollar sign"));
        expanded += in_pattern ? quote_wildcards(*value) : *value;
    }
    return expanded.append(text);
}

bool has_alternatives(std::string_view text) {
    // That is a plain brace.
    const std::string rest = replace_all(text, "[{]", "");
    const size_t comma = rest.find(',', rest.find('{'));
    return comma != std::string::npos && rest.find('}', comma) != std::string::npos;
}

}  // namespace

ExpandedPath expand_path(const WrittenRule& rule, const UserContext& caller) {
    std::string_view text = rule.path;
    if (text.empty()) refuse(rule, "is empty");
    std::string start = rule.folder.empty() ? caller.workspace : rule.folder;
    if (text == "~" || text.starts_with("~/")) {
        if (caller.home.empty()) refuse(rule, "needs a home folder; set HOME");
        start = caller.home;
        text.remove_prefix(std::min(text.find_first_not_of('/', 1), text.size()));
    } else if (text.starts_with('~') && !rule.literal) {
        refuse(rule, "starts with ~NAME; write that home folder's full path, or ./ before a file's name");
    }
    if (rule.literal) return {join_path(start, text), join_path(start, text), {}};
    if (has_alternatives(text)) {
        refuse(rule, R"(uses {a,b}; write one rule for each, or add "literal": true)");
    }
    if (trim(text) != text) refuse(rule, R"(starts or ends with a space; remove it, or add "literal": true)");

    // All that is beneath a folder is that folder.
    while (text.size() > 1 && text.ends_with('/')) text.remove_suffix(1);
    while (text.ends_with("/**")) text.remove_suffix(text == "/**" ? 2 : 3);
    if (text == "**") text = ".";

    const auto absolute = [&](std::string_view part) {
        return join_path(start, with_variables(part, false, rule, caller));
    };
    const size_t wildcard = text.find_first_of("*?[");
    if (wildcard == std::string_view::npos) return {absolute(text), absolute(text), {}};
    const size_t pattern_start = text.rfind('/', wildcard) + 1;
    const std::string_view pattern = text.substr(pattern_start);
    if (contains(split(pattern, '/'), "..")) refuse(rule, "has .. after a wildcard");
    const std::string base = absolute(text.substr(0, pattern_start));
    std::string expanded = with_variables(pattern, true, rule, caller);
    // A search finds only what is beneath its base, so it would miss a file that `FILE/**/.` names.
    const auto adds_nothing = [](std::string_view part) { return part == "**" || part == "."; };
    if (std::ranges::all_of(split(expanded, '/'), adds_nothing)) {
        const std::string whole = base.substr(0, std::max<size_t>(base.find_last_not_of('/') + 1, 1));
        return {whole, whole, {}};
    }
    return {absolute(text), base, std::move(expanded)};
}

}  // namespace cordon
