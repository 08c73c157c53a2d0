#include "orchestrator/policy/formats/toml.hpp"

// toml++ 3.3 asserts on some malformed input that it goes on to report properly.
#define TOML_ASSERT(condition) static_cast<void>(0)
#define TOML_ENABLE_FORMATTERS 0
#include <toml++/toml.h>

namespace cordon {
namespace {

// toml++ recurses once for each part of a dotted key, without a limit.
constexpr ptrdiff_t most_dots = 10'000;

Result<Json> convert(const toml::node& node, std::string_view name, size_t depth) {
    const size_t line = std::max<size_t>(node.source().begin.line, 1);
    if (depth > json_nesting_limit) {
        return error(name, ":", line, ": is nested deeper than ", json_nesting_limit, " levels");
    }
    Json json;
    if (const toml::table* table = node.as_table()) {
        json = Json::object();
        for (const auto& [key, member] : *table) json.set(key.str(), TRY(convert(member, name, depth + 1)));
    } else if (const toml::array* array = node.as_array()) {
        json = Json::array();
        for (const toml::node& element : *array) json.add(TRY(convert(element, name, depth + 1)));
    } else if (const auto* text = node.as_string()) {
        json = Json::leaf(Json::Kind::string, text->get());
    } else if (const auto* number = node.as_integer()) {
        json = Json::integer(number->get());
    } else if (const auto* flag = node.as_boolean()) {
        json = Json::boolean(flag->get());
    }
    json.line = line;
    return json;
}

}  // namespace

bool looks_like_toml(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    text = trim(text);
    if (text.starts_with('{') || text.starts_with('/') || contains(text.substr(0, 4), '\0')) return false;
    const size_t start = text.find_first_not_of("[ \t\"'");
    if (start == std::string_view::npos) return false;
    const char first = ascii_lower(text.substr(start, 1)).front();
    return first == '#' || first == '_' || (first >= 'a' && first <= 'z');
}

Result<Json> parse_toml(std::string_view text, std::string_view name) {
    if (std::ranges::count(text, '.') > most_dots) {
        return error(name, ":1: holds more than ", most_dots, " dots, which is too many to read as TOML");
    }
    try {
        return convert(toml::parse(text), name, 0);
    } catch (const toml::parse_error& mistake) {
        return error(name, ":", mistake.source().begin.line,
                     ": is neither a JSON object nor valid TOML: ", printable(mistake.description()));
    }
}

}  // namespace cordon
