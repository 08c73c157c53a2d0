// Text to Json, through simdjson.
#include <simdjson.h>

#include "proto/json/value.hpp"

namespace cordon {
namespace {

namespace ondemand = simdjson::ondemand;

class Parser {
public:
    Parser(std::string_view text, std::string_view name) : name_(name) {
        text_.reserve(text.size() + simdjson::SIMDJSON_PADDING);
        text_ = text;
        for (size_t at = 0; (at = text_.find('\n', at)) != std::string::npos; ++at) line_ends_.push_back(at);
    }

    Result<Json> parse(std::string_view original, JsonDialect dialect) {
        TRY(check_encoding());
        TRY(blank_extensions());
        if (dialect == JsonDialect::strict && text_ != original) {
            return fault(0, "has a comment or a trailing comma");
        }
        const size_t start = text_.find_first_not_of(" \t\r\n");
        if (start == std::string::npos) return fault(0, "is empty");
        if (text_[start] != '{' && text_[start] != '[') return fault(start, "is not a JSON object");

        const size_t length = text_.size();
        text_.append(simdjson::SIMDJSON_PADDING, ' ');
        ondemand::parser parser;
        ondemand::value root;
        if (parser.iterate(text_.data(), length, text_.size()).get(document_) != simdjson::SUCCESS) {
            return fault(start, "is not valid JSON");
        }
        TRY(check(document_.get_value().get(root)));
        Json json;
        TRY(convert(root, json));
        return json;
    }

private:
    size_t line_at(size_t offset) const {
        return static_cast<size_t>(std::ranges::lower_bound(line_ends_, offset) - line_ends_.begin()) + 1;
    }

    Error fault(size_t offset, std::string_view what) const {
        return error(name_, ":", line_at(offset), ": ", what);
    }

    Status check_encoding() {
        if (text_.starts_with("\xef\xbb\xbf")) text_.replace(0, 3, "   ");
        if (text_.starts_with("\xff\xfe") || text_.starts_with("\xfe\xff") || text_.find('\0') < 2) {
            return fault(0, "is UTF-16 or UTF-32; save it as UTF-8");
        }
        if (trim(text_).starts_with("```")) {
            return fault(text_.find('`'), "is a Markdown fence; keep only what is between the fences");
        }
        return {};
    }

    // The offset of the closing quote. simdjson would refuse the same strings, but without a place.
    Result<size_t> end_of_string(size_t start) const {
        const std::string_view text = text_;
        bool is_ascii = true;
        for (size_t at = start + 1; at < text.size(); ++at) {
            const auto byte = static_cast<uint8_t>(text[at]);
            if (byte == '\n' || byte == '\r') break;
            if (byte < 0x20) return fault(at, "a string holds a control character");
            if (byte == '"') {
                if (is_ascii || is_utf8(text.substr(start, at - start))) return at;
                return fault(start, "a string is not UTF-8; save the file as UTF-8");
            }
            is_ascii = is_ascii && byte < 0x80 && byte != '\\';
            if (byte == '\\') ++at;
        }
        return fault(start, "a string is not closed");
    }

    Result<size_t> blank_comment(size_t start) {
        const bool is_block = text_[start + 1] == '*';
        size_t end = is_block ? text_.find("*/", start + 2) : text_.find_first_of("\r\n", start);
        if (is_block && end == std::string::npos) return fault(start, "a comment is not closed");
        end = is_block ? end + 2 : std::min(end, text_.size());
        text_.replace(start, end - start, end - start, ' ');
        return end - 1;
    }

    static bool is_blank(char letter) {
        return letter == ' ' || letter == '\t' || letter == '\r' || letter == '\n';
    }

    // Comments and trailing commas become spaces, so every offset stays true.
    Status blank_extensions() {
        size_t depth = 0;
        size_t last = std::string::npos;  // the last character that counts
        char before_last = '\0';
        for (size_t at = 0; at < text_.size(); ++at) {
            const char letter = text_[at];
            if (is_blank(letter)) continue;
            if (letter == '/' && (text_[at + 1] == '/' || text_[at + 1] == '*')) {
                at = TRY(blank_comment(at));
                continue;
            }
            const char previous = last == std::string::npos ? '\0' : text_[last];
            if (depth == 0 && (previous == '}' || previous == ']')) return fault(at, "text follows the end");
            if (static_cast<uint8_t>(letter) >= 0x80) {
                return fault(at, "a character that is not ASCII, such as a curly quote, is outside a string");
            }
            if (letter == '"') at = TRY(end_of_string(at));
            if ((letter == '{' || letter == '[') && ++depth > json_nesting_limit) {
                return fault(at, concat("is nested deeper than ", json_nesting_limit, " levels"));
            }
            if ((letter == '}' || letter == ']') && depth > 0) {
                --depth;
                if (previous == ',' && before_last != '{' && before_last != '[') text_[last] = ' ';
            }
            before_last = previous;
            last = at;
        }
        if (depth > 0) return fault(last, "ends before every { and [ is closed");
        return {};
    }

    Status check(simdjson::error_code code) { return code == simdjson::SUCCESS ? Status() : complain(code); }

    Error complain(simdjson::error_code code) {
        const char* place = nullptr;
        if (document_.current_location().get(place) != simdjson::SUCCESS) place = &text_.back();
        const std::string_view what = code == simdjson::STRING_ERROR
                                          ? "a string has a bad \\ escape"
                                          : "is not valid JSON; look for a missing comma, colon or quote";
        // simdjson has already stepped past the offending token.
        const auto after = static_cast<size_t>(place - text_.data());
        return fault(text_.find_last_not_of(" \t\r\n", after > 0 ? after - 1 : 0), what);
    }

    // Values are made in their place, as moving one costs as much as reading it.
    static Json& new_item(Json& container) {
        if (container.items.empty()) container.items.reserve(4);
        return container.items.emplace_back();
    }

    Status convert_members(ondemand::value value, Json& into) {
        ondemand::object object;
        TRY(check(value.get_object().get(object)));
        for (auto member : object) {
            std::string_view key;
            ondemand::value content;
            TRY(check(member.unescaped_key().get(key)));
            TRY(check(member.value().get(content)));
            Json& added = new_item(into);
            added.key = key;
            TRY(convert(content, added));
        }
        std::vector<const Json*> sorted;
        sorted.reserve(into.items.size());
        for (const Json& member : into.items) sorted.push_back(&member);
        std::ranges::sort(sorted, {}, &Json::key);
        const auto twin = std::ranges::adjacent_find(sorted, {}, &Json::key);
        if (twin == sorted.end()) return {};
        return error(name_, ":", std::max(twin[0]->line, twin[1]->line), ": duplicate key ",
                     quote(twin[0]->key));
    }

    Status convert_elements(ondemand::value value, Json& into) {
        ondemand::array array;
        TRY(check(value.get_array().get(array)));
        for (auto element : array) {
            ondemand::value content;
            TRY(check(element.get(content)));
            TRY(convert(content, new_item(into)));
        }
        return {};
    }

    Status convert(ondemand::value value, Json& into) {
        const std::string_view token = trim(value.raw_json_token());
        const auto offset = static_cast<size_t>(token.data() - text_.data());
        if (++values_ > json_value_limit) {
            return fault(offset, concat("holds more than ", json_value_limit, " values"));
        }
        while (lines_passed_ < line_ends_.size() && line_ends_[lines_passed_] < offset) ++lines_passed_;
        into.line = lines_passed_ + 1;
        double number = 0;
        if (token.starts_with('"')) {
            std::string_view content;
            TRY(check(value.get_string().get(content)));
            into.kind = Json::Kind::string;
            into.text = content;
        } else if (token == "{") {
            into.kind = Json::Kind::object;
            return convert_members(value, into);
        } else if (token == "[") {
            into.kind = Json::Kind::array;
            return convert_elements(value, into);
        } else if (token == "true" || token == "false") {
            into.kind = Json::Kind::boolean;
            into.text = token;
        } else if (value.get_double().get(number) == simdjson::SUCCESS) {
            into.kind = Json::Kind::number;
            into.text = token;
        } else if (token != "null") {
            return fault(offset, concat("expected a value but found ", quote(token)));
        }
        return {};
    }

    std::string text_;
    std::string_view name_;
    std::vector<size_t> line_ends_;
    ondemand::document document_;
    size_t values_ = 0;
    size_t lines_passed_ = 0;
};

}  // namespace

Result<Json> parse_json(std::string_view text, std::string_view name, JsonDialect dialect) {
    return Parser(text, name).parse(text, dialect);
}

}  // namespace cordon
