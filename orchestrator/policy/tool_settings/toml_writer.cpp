#include "orchestrator/policy/tool_settings/syntaxes.hpp"

namespace cordon::tool_settings {
namespace {

std::string key_spelling(const std::string& key) {
    const bool is_bare = !key.empty() && ascii_lower(key).find_first_not_of(
                                             "abcdefghijklmnopqrstuvwxyz0123456789-_") == std::string::npos;
    return is_bare ? key : in_quotes(key);
}

std::string on_one_line(const Json& value) {
    if (value.kind == Json::Kind::string) return in_quotes(value.text);
    const bool is_table = value.kind == Json::Kind::object;
    if (!is_table && value.kind != Json::Kind::array) return value.text;
    std::vector<std::string> parts;
    parts.reserve(value.items.size());
    for (const Json& item : value.items) {
        parts.push_back(concat(is_table ? key_spelling(item.key) + " = " : "", on_one_line(item)));
    }
    return concat(is_table ? "{" : "[", join(parts, ", "), is_table ? "}" : "]");
}

std::string format_table(const Json& table, const std::string& name) {
    std::string values;
    std::string tables;
    for (const Json& member : table.items) {
        const std::string key = key_spelling(member.key);
        if (member.kind == Json::Kind::object) {
            tables += format_table(member, name.empty() ? key : concat(name, ".", key));
        } else {
            values += concat(key, " = ", on_one_line(member), "\n");
        }
    }
    const bool needs_header = !name.empty() && (!values.empty() || tables.empty());
    return concat(needs_header ? concat("[", name, "]\n") : "", values, tables);
}

}  // namespace

std::string format_toml(const Json& settings) {
    return format_table(settings, "");
}

}  // namespace cordon::tool_settings
