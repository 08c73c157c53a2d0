// The syntaxes that have a setting on each line.
#include "orchestrator/policy/tool_settings/syntaxes.hpp"

namespace cordon::tool_settings {
namespace {

std::string npm_word(std::string_view text) {
    text = trim(text);
    if (text.size() > 1 && text.starts_with('\'') && text.ends_with('\''))
        return std::string(text.substr(1, text.size() - 2));
    std::string_view rest = text;
    if (const std::optional<std::string> quoted = take_quoted(rest)) return *quoted;
    constexpr std::string_view escapable = "\\;#";
    std::string word;
    for (size_t at = 0; at < text.size() && text[at] != ';' && text[at] != '#'; ++at) {
        if (text[at] == '\\' && at + 1 < text.size() && contains(escapable, text[at + 1])) ++at;
        word += text[at];
    }
    return std::string(trim(word));
}

std::string npm_spelling(std::string_view word) {
    const bool is_plain = word == trim(word) && word.find_first_of("\\;#\"'\n") == std::string_view::npos;
    return is_plain ? std::string(word) : in_quotes(word);
}

bool is_made_of(std::string_view text, std::string_view others) {
    return !text.empty() && std::ranges::all_of(text, [&](char letter) {
        return (letter >= 'a' && letter <= 'z') || contains(others, letter);
    });
}

std::optional<std::string> take_word(std::string_view& text) {
    text = trim(text);
    if (text.starts_with('"')) return take_quoted(text);
    const std::string_view word = text.substr(0, text.find_first_of(" \t\n"));
    text.remove_prefix(word.size());
    return word.empty() ? std::nullopt : std::optional<std::string>(word);
}

}  // namespace

Result<Json> parse_npmrc(std::string_view text) {
    Json settings = Json::object();
    for (const Line& line : lines_of(text, ";#")) {
        // To npm, what is in a section is no setting.
        if (line.text.starts_with('[')) break;
        const size_t equals = line.text.find('=');
        const std::string key = npm_word(line.text.substr(0, equals));
        const bool is_bare = equals == std::string_view::npos;
        const std::string value = is_bare ? "true" : npm_word(line.text.substr(equals + 1));
        // A line that is only a pasted token would pass for a key.
        const bool has_value = !is_bare && value.find_first_not_of('=') != std::string::npos;
        const bool is_key =
            has_value ? is_made_of(ascii_lower(key), "0123456789-_.@:/[]${}~%+") : is_made_of(key, "-");
        if (is_key && !key.starts_with('[')) settings.set(key, text_value(value));
    }
    return settings;
}

std::string format_npmrc(const Json& settings) {
    std::string text;
    for (const Json& each : settings.items) text += concat(each.key, "=", npm_spelling(each.text), "\n");
    return text;
}

Result<Json> parse_yarnrc(std::string_view text) {
    Json settings = Json::object();
    for (const Line& line : lines_of(text, "#")) {
        std::string_view rest = line.text;
        const bool has_quoted_key = rest.starts_with('"');
        std::optional<std::string> key = take_word(rest);
        if (key && !has_quoted_key && key->ends_with(':')) key->pop_back();
        if (rest.starts_with(':')) rest.remove_prefix(1);
        const bool is_quoted = trim(rest).starts_with('"');
        const std::optional<std::string> value = take_word(rest);
        if (!key || !value || !(rest.empty() || trim(rest).starts_with('#'))) {
            return error("line ", line.number, " is not a key and one value");
        }
        const bool is_literal = !is_quoted && (value == "true" || value == "false" ||
                                               value->find_first_not_of("0123456789") == std::string::npos);
        settings.set(*key, Json::leaf(is_literal ? Json::Kind::number : Json::Kind::string, *value));
    }
    return settings;
}

std::string format_yarnrc(const Json& settings) {
    std::string text;
    for (const Json& each : settings.items) {
        const bool is_text = each.kind == Json::Kind::string;
        text += concat(in_quotes(each.key), " ", is_text ? in_quotes(each.text) : each.text, "\n");
    }
    return text;
}

Result<Json> parse_ini(std::string_view text) {
    Json sections = Json::object();
    size_t keys_indent = 0;
    for (Line line : lines_of(text, ";#")) {
        // Python would take it for part of the value, but it is where an old token may be kept.
        line.text = trim(line.text.substr(0, std::min(line.text.find(" #"), line.text.find(" ;"))));
        Json* section = sections.items.empty() ? nullptr : &sections.items.back();
        if (section != nullptr && !section->items.empty() && line.indent > keys_indent) {
            section->items.back().add(text_value(line.text));
            continue;
        }
        if (line.text.starts_with('[') && contains(line.text, ']')) {
            sections.set(line.text.substr(1, line.text.find(']') - 1), Json::object());
            continue;
        }
        if (section == nullptr) return error("line ", line.number, " comes before any [section]");
        const size_t sign = line.text.find_first_of("=:");
        if (sign == 0 || sign == std::string_view::npos)
            return error("line ", line.number, " has no key and =");
        Json value = Json::array();
        if (sign + 1 < line.text.size()) value.add(text_value(trim(line.text.substr(sign + 1))));
        section->set(trim(line.text.substr(0, sign)), std::move(value));
        keys_indent = line.indent;
    }
    return sections;
}

std::string format_ini(const Json& settings) {
    std::string text;
    for (const Json& section : settings.items) {
        text += concat("[", section.key, "]\n");
        for (const Json& setting : section.items) {
            text += concat(setting.key, " =");
            std::string_view before = " ";
            for (const Json& line : setting.items) text += concat(std::exchange(before, "\n    "), line.text);
            text += '\n';
        }
    }
    return text;
}

Result<Json> parse_pairs(std::string_view text, char separator) {
    Json settings = Json::object();
    for (const Line& line : lines_of(text, "#")) {
        const std::string_view pair = trim(line.text.substr(0, line.text.find(" #")));
        const size_t at = pair.find(separator);
        if (at == 0 || at == std::string_view::npos)
            return error("line ", line.number, " is not a name and a value");
        settings.set(trim(pair.substr(0, at)), text_value(trim(pair.substr(at + 1))));
    }
    return settings;
}

std::string format_pairs(const Json& settings, char separator) {
    std::string text;
    for (const Json& each : settings.items) text += concat(each.key, separator, each.text, "\n");
    return text;
}

Result<Json> parse_netrc(std::string_view text) {
    Json machines = Json::object();
    const auto skip_to = [&](std::string_view end) {
        text.remove_prefix(std::min(text.find(end), text.size()));
    };
    while (const std::optional<std::string> word = take_word(text)) {
        if (word->starts_with('#')) {
            skip_to("\n");
        } else if (word == "macdef") {
            skip_to("\n\n");
        } else if (word == "default") {
            machines.set("", Json::object());
        } else if (const std::optional<std::string> value = take_word(text); !value) {
            return error("a keyword has no value, or a quote is not closed");
        } else if (word == "machine") {
            machines.set(*value, Json::object());
        } else if (!machines.items.empty()) {
            machines.items.back().set(*word, text_value(*value));
        }
    }
    return machines;
}

}  // namespace cordon::tool_settings
