#include "proto/rules/git/config.hpp"

#include <cctype>

#include "proto/base/text.hpp"
#include "proto/rules/paths.hpp"

namespace cordon {
namespace {

bool is_blank(char letter) {
    return letter == ' ' || letter == '\t' || letter == '\r';
}

class ConfigParser {
public:
    explicit ConfigParser(std::string_view text)
        : rest_(text.starts_with("\xef\xbb\xbf") ? text.substr(3) : text), length_(text.size()) {}

    GitConfig parse() {
        std::vector<GitSetting> settings;
        while (!rest_.empty()) {
            const char letter = rest_.front();
            if (letter == '#' || letter == ';') {
                skip_line();
            } else if (is_blank(letter) || letter == '\n') {
                take();
            } else if (!(letter == '[' ? read_header() : read_setting(settings))) {
                return {std::move(settings), false, std::move(spans_)};
            }
        }
        return {std::move(settings), true, std::move(spans_)};
    }

private:
    // The end of the text reads as the end of a line.
    char take() {
        if (rest_.starts_with("\r\n")) rest_.remove_prefix(1);
        if (rest_.empty()) return '\n';
        const char letter = rest_.front();
        rest_.remove_prefix(1);
        return letter;
    }

    char take_after_blanks() {
        char letter = take();
        while (is_blank(letter)) letter = take();
        return letter;
    }

    void skip_line() {
        while (take() != '\n') {
        }
    }

    std::string take_name(std::string_view punctuation) {
        std::string name;
        while (!rest_.empty() && (std::isalnum(static_cast<unsigned char>(rest_.front())) != 0 ||
                                  contains(punctuation, rest_.front()))) {
            name += take();
        }
        return ascii_lower(name);
    }

    bool read_header() {
        take();
        const std::string name = take_name("-.");
        const size_t dot = name.find('.');
        header_.section = name.substr(0, dot);
        header_.subsection = dot == std::string::npos ? std::nullopt : std::optional(name.substr(dot + 1));
        char letter = take_after_blanks();
        if (letter != '"') return letter == ']';
        std::string subsection = header_.subsection ? *header_.subsection + "." : "";
        while ((letter = take()) != '"') {
            if (letter == '\\') letter = take();
            if (letter == '\n') return false;
            subsection += letter;
        }
        header_.subsection = std::move(subsection);
        return take() == ']';
    }

    bool read_setting(std::vector<GitSetting>& settings) {
        const size_t start = length_ - rest_.size();
        GitSetting setting = header_;
        setting.key = take_name("-");
        const char letter = take_after_blanks();
        if (letter == '=') setting.value = read_value();
        if (setting.key.empty() || (letter != '\n' && !setting.value)) return false;
        settings.push_back(std::move(setting));
        spans_.emplace_back(start, length_ - rest_.size());
        return true;
    }

    std::optional<std::string> read_value() {
        constexpr std::string_view escapes = "ntb\"\\";
        constexpr std::string_view escaped = "\n\t\b\"\\";
        std::string value;
        std::string blanks;
        bool quoted = false;
        for (char letter = take(); letter != '\n'; letter = take()) {
            if (!quoted && (letter == '#' || letter == ';')) {
                skip_line();
                break;
            }
            if (!quoted && is_blank(letter)) {
                if (!value.empty()) blanks += letter;
                continue;
            }
            value += std::exchange(blanks, {});
            if (letter == '"') {
                quoted = !quoted;
            } else if (letter != '\\') {
                value += letter;
            } else if (const char next = take(); next != '\n') {
                if (!contains(escapes, next)) return std::nullopt;
                value += escaped[escapes.find(next)];
            }
        }
        return quoted ? std::nullopt : std::optional(value);
    }

    std::string_view rest_;
    size_t length_;
    GitSetting header_;
    std::vector<std::pair<size_t, size_t>> spans_;
};

std::string in_quotes(std::string_view text) {
    std::string quoted = "\"";
    for (const char letter : text) {
        if (letter == '"' || letter == '\\' || letter == '\n') quoted += '\\';
        quoted += letter == '\n' ? 'n' : letter;
    }
    return quoted + '"';
}

}  // namespace

GitConfig parse_git_config(std::string_view text) {
    return ConfigParser(text).parse();
}

std::string format_git_config(const std::vector<GitSetting>& settings) {
    std::string text;
    std::string last_header;
    for (const GitSetting& setting : settings) {
        const std::string header = concat(
            "[", setting.section, setting.subsection ? " " + in_quotes(*setting.subsection) : "", "]\n");
        if (header != std::exchange(last_header, header)) text += header;
        text += concat("\t", setting.key, setting.value ? " = " + in_quotes(*setting.value) : "", "\n");
    }
    return text;
}

std::string git_path(const GitSetting& setting, std::string_view folder, std::string_view home) {
    std::string value = setting.value.value_or("");
    // git reads no further.
    value.resize(std::min(value.find('\0'), value.size()));
    if (value.starts_with("~/") && !home.empty()) return concat(home, value.substr(1));
    if (value.empty() || value.starts_with('~') || value.starts_with("%(")) return {};
    return folder.empty() && !value.starts_with('/') ? "" : join_path(folder, value);
}

}  // namespace cordon
