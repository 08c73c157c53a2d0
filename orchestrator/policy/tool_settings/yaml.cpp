// As much of YAML as settings files use. The rest, such as anchors and text over several lines, is refused.
#include "orchestrator/policy/tool_settings/syntaxes.hpp"

namespace cordon::tool_settings {
namespace {

std::optional<std::string> take_in_any_quotes(std::string_view& text) {
    if (!text.starts_with('\'')) return take_quoted(text);
    size_t end = text.find('\'', 1);
    while (end != std::string_view::npos && text.substr(end).starts_with("''"))
        end = text.find('\'', end + 2);
    if (end == std::string_view::npos) return std::nullopt;
    std::string content = replace_all(text.substr(1, end - 1), "''", "'");
    text.remove_prefix(end + 1);
    return content;
}

std::string_view before_comment(std::string_view text) {
    if (trim(text).starts_with('#')) return {};
    return trim(text.substr(0, std::min(text.find(" #"), text.find("\t#"))));
}

// Takes "key:" off the front, if it is there.
std::optional<std::string> take_key(std::string_view& text) {
    std::string_view rest = text;
    std::optional<std::string> key = take_in_any_quotes(rest);
    if (!key) {
        const std::string_view plain = before_comment(rest);
        const size_t colon =
            std::min(plain.find(": "), plain.ends_with(':') ? plain.size() - 1 : plain.size());
        if (colon == plain.size() || plain.find_first_of("\"'[{&*!?") == 0) return std::nullopt;
        key = trim(plain.substr(0, colon));
        rest.remove_prefix(colon);
    }
    if (!rest.starts_with(':')) return std::nullopt;
    text = trim(rest.substr(1));
    return key;
}

std::optional<Json> scalar(std::string_view text) {
    if (const std::optional<std::string> quoted = take_in_any_quotes(text)) {
        return before_comment(text).empty() ? std::optional(text_value(*quoted)) : std::nullopt;
    }
    text = before_comment(text);
    if (text.find_first_of("\"'[{&*!|>") == 0 || text.find(": ") != std::string_view::npos)
        return std::nullopt;
    if (text.empty() || text == "~") return Json();
    return json_value(text).value_or(text_value(text));
}

std::optional<Json> one_line_value(std::string_view text) {
    if (text.find_first_of("[{") != 0) return scalar(text);
    text = before_comment(text);
    if (std::optional<Json> json = json_value(text)) return json;
    if (!text.starts_with('[') || !text.ends_with(']')) return std::nullopt;
    Json list = Json::array();
    for (const std::string_view part : split(text.substr(1, text.size() - 2), ',')) {
        std::optional<Json> element = scalar(trim(part));
        if (!element) return std::nullopt;
        list.add(std::move(*element));
    }
    return list;
}

bool is_list_item(const Line& line) {
    return line.text == "-" || line.text.starts_with("- ");
}

class Reader {
public:
    explicit Reader(std::vector<Line> lines) : lines_(std::move(lines)) {}

    Result<Json> document() {
        if (!lines_.empty() && lines_.front().text == "---") ++next_;
        if (next_ == lines_.size()) return Json::object();
        Json settings = TRY(map(0));
        if (next_ < lines_.size()) return refusal();
        return settings;
    }

private:
    Error refusal() const {
        return error("line ", lines_[next_].number, " is not plain YAML, of maps, lists and one-line values");
    }

    bool continues_at(size_t indent) const { return next_ < lines_.size() && lines_[next_].indent == indent; }

    Result<Json> take_value(std::string_view text) {
        std::optional<Json> value = one_line_value(text);
        if (!value) return refusal();
        ++next_;
        return std::move(*value);
    }

    Result<Json> block(size_t depth) {
        if (depth > json_nesting_limit / 2) return refusal();
        if (is_list_item(lines_[next_])) return list(depth);
        std::string_view text = lines_[next_].text;
        return take_key(text) ? map(depth) : take_value(text);
    }

    Result<Json> list(size_t depth) {
        Json elements = Json::array();
        for (const size_t indent = lines_[next_].indent;
             continues_at(indent) && is_list_item(lines_[next_]);) {
            Line& line = lines_[next_];
            const std::string_view content = trim(line.text.substr(1));
            line = {line.number, indent + line.text.size() - content.size(), content};
            elements.add(TRY(block(depth + 1)));
        }
        return elements;
    }

    Result<Json> map(size_t depth) {
        Json members = Json::object();
        for (const size_t indent = lines_[next_].indent; continues_at(indent);) {
            std::string_view text = lines_[next_].text;
            const std::optional<std::string> key = take_key(text);
            if (!key || is_list_item(lines_[next_]) || members.find(*key) != nullptr) return refusal();
            Json value = TRY(take_value(text));
            const bool has_block = before_comment(text).empty() && next_ < lines_.size() &&
                                   lines_[next_].indent + (is_list_item(lines_[next_]) ? 1 : 0) > indent;
            if (has_block) value = TRY(block(depth + 1));
            members.set(*key, std::move(value));
        }
        return members;
    }

    std::vector<Line> lines_;
    size_t next_ = 0;
};

}  // namespace

Result<Json> parse_yaml(std::string_view text) {
    if (trim(text).starts_with('{')) {
        if (Result<Json> json = parse_json(text, "", JsonDialect::strict)) return json;
    }
    return Reader(lines_of(text, "#")).document();
}

}  // namespace cordon::tool_settings
