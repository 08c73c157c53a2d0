#include <boost/property_tree/xml_parser.hpp>
#include <sstream>

#include "orchestrator/policy/tool_settings/syntaxes.hpp"

namespace cordon::tool_settings {
namespace {

namespace trees = boost::property_tree;

// Boost recurses once for each level, without a limit.
constexpr ptrdiff_t most_tags = 4000;

Result<Json> convert(const trees::ptree& element, size_t depth) {
    if (depth > json_nesting_limit) return error("it is nested deeper than ", json_nesting_limit, " levels");
    Json children = Json::object();
    for (const auto& [name, child] : element) {
        if (name == "<xmlattr>") continue;
        if (name.find_first_of("<&\"'=!") != std::string::npos)
            return error("an element's name is malformed");
        children.set(name, TRY(convert(child, depth + 1)));
    }
    return children.items.empty() && depth > 0 ? text_value(trim(element.data())) : children;
}

std::string format_children(const Json& parent, const std::string& indent) {
    std::string text;
    for (const Json& child : parent.items) {
        const std::string content =
            child.items.empty()
                ? replace_all(replace_all(replace_all(child.text, "&", "&amp;"), "<", "&lt;"), ">", "&gt;")
                : concat("\n", format_children(child, indent + "  "), indent);
        text += concat(indent, "<", child.key, ">", content, "</", child.key, ">\n");
    }
    return text;
}

}  // namespace

Result<Json> parse_xml(std::string_view text) {
    if (std::ranges::count(text, '<') > most_tags) return error("it has more than ", most_tags, " tags");
    trees::ptree document;
    try {
        std::istringstream stream{std::string(text)};
        trees::read_xml(stream, document, trees::xml_parser::no_comments);
    } catch (const trees::xml_parser_error& mistake) {
        return error("line ", mistake.line(), " cannot be read as XML: ", mistake.message());
    }
    return convert(document, 0);
}

std::string format_xml(const Json& settings) {
    return format_children(settings, "");
}

}  // namespace cordon::tool_settings
