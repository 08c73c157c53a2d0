#include "orchestrator/policy/formats/toml.hpp"
#include "orchestrator/policy/tool_settings/syntaxes.hpp"

namespace cordon::tool_settings {
namespace {

// The library's own words can quote the text.
Result<Json> parse_toml_discreetly(std::string_view text) {
    Result<Json> settings = parse_toml(text, "");
    if (settings) return settings;
    const std::string message = settings.failure().message;
    return error("line ", message.substr(1, message.find(": ") - 1), " cannot be read as TOML");
}

Result<Json> parse_plain(Syntax syntax, std::string_view text) {
    switch (syntax) {
    case Syntax::npmrc: return parse_npmrc(text);
    case Syntax::yarnrc: return parse_yarnrc(text);
    case Syntax::ini: return parse_ini(text);
    case Syntax::assignments: return parse_pairs(text, '=');
    case Syntax::words: return parse_pairs(replace_all(text, "\t", " "), ' ');
    case Syntax::netrc: return parse_netrc(text);
    case Syntax::toml: return parse_toml_discreetly(text);
    case Syntax::yaml: return parse_yaml(text);
    case Syntax::xml: break;
    }
    return parse_xml(text);
}

bool is_all_utf8(const Json& value) {
    return is_utf8(value.key) && is_utf8(value.text) && std::ranges::all_of(value.items, is_all_utf8);
}

}  // namespace

std::vector<Line> lines_of(std::string_view text, std::string_view comment_marks) {
    std::vector<Line> lines;
    for (size_t number = 1; !text.empty(); ++number) {
        const std::string_view whole = text.substr(0, text.find('\n'));
        text.remove_prefix(std::min(whole.size() + 1, text.size()));
        const std::string_view content = trim(whole);
        if (content.empty() || contains(comment_marks, content.front())) continue;
        lines.push_back({number, static_cast<size_t>(content.data() - whole.data()), content});
    }
    return lines;
}

std::optional<Json> json_value(std::string_view text) {
    Result<Json> wrapped = parse_json(concat(R"({"":)", text, "}"), "", JsonDialect::strict);
    if (!wrapped || wrapped->items.size() != 1) return std::nullopt;
    return std::move(wrapped->items.front());
}

std::optional<std::string> take_quoted(std::string_view& text) {
    if (!text.starts_with('"')) return std::nullopt;
    size_t end = 1;
    while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
    const std::optional<Json> value = json_value(text.substr(0, end + 1));
    if (!value || end >= text.size()) return std::nullopt;
    text.remove_prefix(end + 1);
    return value->text;
}

std::string in_quotes(std::string_view text) {
    return to_text(text_value(text));
}

Result<Json> parse(Syntax syntax, std::string_view text) {
    if (contains(text, '\0')) return error("it holds NUL bytes, as UTF-16 does; save it as UTF-8");
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    Json settings = TRY(parse_plain(syntax, replace_all(replace_all(text, "\r\n", "\n"), "\r", "\n")));
    if (!is_all_utf8(settings)) return error("a setting is not UTF-8; save it as UTF-8");
    return settings;
}

std::string format(Syntax syntax, const Json& settings) {
    switch (syntax) {
    case Syntax::npmrc: return format_npmrc(settings);
    case Syntax::yarnrc: return format_yarnrc(settings);
    case Syntax::ini: return format_ini(settings);
    case Syntax::assignments: return format_pairs(settings, '=');
    case Syntax::words: return format_pairs(settings, ' ');
    case Syntax::toml: return format_toml(settings);
    // JSON is YAML too.
    case Syntax::yaml: return concat(trim(to_text(settings, JsonLayout::indented)), "\n");
    case Syntax::xml: return format_xml(settings);
    case Syntax::netrc: break;
    }
    return {};
}

}  // namespace cordon::tool_settings
