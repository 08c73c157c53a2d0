#include "orchestrator/policy/commands/shell/script.hpp"

#include <array>
#include <charconv>

#include "proto/base/text.hpp"

namespace cordon::shell {
namespace {

using namespace std::string_view_literals;

constexpr std::array keywords{"!"sv,  "{"sv,    "}"sv,     "if"sv,    "then"sv, "elif"sv, "else"sv,
                              "fi"sv, "done"sv, "while"sv, "until"sv, "do"sv,   "esac"sv, "coproc"sv};

bool ends_word(char letter) {
    return contains(" \t\n;&|()<>"sv, letter);
}

bool is_digit(char letter) {
    return letter >= '0' && letter <= '9';
}

struct Word {
    std::string text;
    bool quoted = false;
};

struct HereDocument {
    Word delimiter;
    bool strips_tabs = false;
};

// Reads one list of commands; a substitution gets a reader of its own.
class Reader {
public:
    Reader(std::string_view text, size_t depth, const CommandSink& sink) : rest_(text), sink_(&sink) {
        command_.depth = depth;
        if (depth > deepest) give_up();
    }

    bool read_all() {
        read_list();
        return well_formed_ && !met_closer_;
    }

private:
    // Where words are not commands.
    enum class Mode : uint8_t { commands, case_subject, case_pattern, test, function_name };

    void give_up() {
        well_formed_ = false;
        rest_ = {};
    }

    bool take(std::string_view text) {
        const bool found = rest_.starts_with(text);
        if (found) rest_.remove_prefix(text.size());
        return found;
    }

    char take_letter() {
        if (rest_.empty()) return '\\';
        const char letter = rest_.front();
        rest_.remove_prefix(1);
        return letter;
    }

    std::string_view take_until(char end) {
        const std::string_view taken = rest_.substr(0, rest_.find(end));
        rest_.remove_prefix(taken.size());
        return taken;
    }

    void close(std::string_view closer) {
        if (!take(closer)) well_formed_ = false;
    }

    void skip_blanks() {
        while (take(" ") || take("\t") || take("\\\n")) {
        }
    }

    bool at_process_substitution() const { return rest_.starts_with("<(") || rest_.starts_with(">("); }

    // Up to the end, or to a ) that was not opened here.
    void read_list() {
        for (skip_blanks(); !rest_.empty() && !met_closer_; skip_blanks()) {
            if (rest_.front() == '#') {
                take_until('\n');
            } else if (ends_word(rest_.front()) && !at_process_substitution()) {
                read_operator();
            } else {
                add_word();
            }
        }
        end_command();
        if (open_parentheses_ > 0 || command_.joint == Joint::pipe) well_formed_ = false;
    }

    void end_command() {
        if (command_.words.empty() && command_.redirections.empty()) return;
        (*sink_)(command_);
        awaits_body_ = std::exchange(command_.defines_function, false);
        command_.words.clear();
        command_.redirections.clear();
        command_.joint = Joint::sequence;
    }

    void read_operator() {
        if (take("\n")) {
            end_command();
            for (const HereDocument& each : std::exchange(here_documents_, {})) skip_body(each);
        } else if (mode_ == Mode::test || mode_ == Mode::case_pattern) {
            if (take_letter() == ')' && mode_ == Mode::case_pattern) mode_ = Mode::commands;
        } else if (rest_.front() == '<' || rest_.front() == '>' || rest_.starts_with("&>")) {
            read_redirection();
        } else if (take("(")) {
            open_parenthesis();
        } else if (take(")")) {
            end_command();
            met_closer_ = open_parentheses_ == 0;
            if (!met_closer_) --open_parentheses_;
        } else if (take(";;&") || take(";;") || take(";&")) {
            end_command();
            mode_ = Mode::case_pattern;
        } else if (take("||") || take("&") || take(";")) {
            end_command();
        } else {
            take_letter();
            take("&");
            end_command();
            if (command_.joint == Joint::first) well_formed_ = false;
            command_.joint = Joint::pipe;
        }
    }

    void open_parenthesis() {
        if (take("(")) {
            std::string arithmetic;
            read_bracketed(arithmetic, '(', ')');
            // Without it, these were two subshells after all.
            if (!take(")")) ++open_parentheses_;
            return;
        }
        skip_blanks();
        if (take(")")) {
            command_.defines_function = command_.words.size() == 1;
        } else {
            ++open_parentheses_;
        }
        end_command();
    }

    void read_redirection() {
        const bool is_text = take("<<<");
        const bool is_document = !is_text && take("<<");
        const bool strips_tabs = is_document && take("-");
        bool writes = false;
        if (!is_text && !is_document) {
            writes = take("&>>") || take("&>") || take(">>") || take(">|") || take("<>") || take(">");
            if (!writes) take("<");
            take("&");
        }
        skip_blanks();
        Word target = read_word();
        if (target.text.empty() && !target.quoted) {
            well_formed_ = false;
        } else if (is_document) {
            here_documents_.push_back({std::move(target), strips_tabs});
        } else if (!is_text) {
            command_.redirections.push_back({writes, std::move(target.text)});
        }
    }

    void skip_body(const HereDocument& document) {
        const std::string_view start = rest_;
        size_t length = 0;
        while (!rest_.empty()) {
            while (document.strips_tabs && take("\t")) {
            }
            const bool is_last = take_until('\n') == document.delimiter.text;
            take("\n");
            if (is_last) break;
            length = start.size() - rest_.size();
        }
        if (document.delimiter.quoted) return;
        // The body is data, but its substitutions run.
        Reader body(start.substr(0, length), command_.depth + 1, *sink_);
        for (std::string ignored; !body.rest_.empty(); ignored.clear()) body.read_expanding(ignored);
    }

    void add_word() {
        // zsh needs no space after a function's brace.
        if (std::exchange(awaits_body_, false) && take("{")) return;
        const std::string_view start = rest_;
        Word word = read_word();
        const std::string_view bare = word.quoted ? ""sv : word.text;
        const bool is_descriptor = !bare.empty() && std::ranges::all_of(bare, is_digit) &&
                                   (rest_.starts_with('<') || rest_.starts_with('>'));
        if (is_descriptor) return;
        if (mode_ != Mode::commands) return add_other_word(word.text, bare);
        if (command_.words.empty()) {
            if (bare == "case") mode_ = Mode::case_subject;
            if (bare == "[[") mode_ = Mode::test;
            if (bare == "function") mode_ = Mode::function_name;
            if (mode_ != Mode::commands || contains(keywords, bare)) return;
            if (is_assignment(start.substr(0, start.size() - rest_.size()))) return;
        } else if (bare == "do" && command_.words.size() <= 2 && command_.words.front() == "for") {
            return end_command();
        }
        command_.words.push_back(std::move(word.text));
    }

    void add_other_word(const std::string& text, std::string_view bare) {
        if (mode_ == Mode::function_name) {
            command_.words = {text};
            command_.defines_function = true;
            end_command();
            mode_ = Mode::commands;
        } else if (mode_ == Mode::case_subject) {
            if (bare == "in") mode_ = Mode::case_pattern;
        } else if (bare == (mode_ == Mode::test ? "]]" : "esac")) {
            mode_ = Mode::commands;
        }
    }

    Word read_word() {
        Word word;
        if (at_process_substitution()) {
            rest_.remove_prefix(2);
            read_substitution(word.text);
        }
        while (!rest_.empty()) {
            // An array or an extended glob. A lone ! is the keyword.
            if (rest_.front() == '(' && !word.text.empty() && contains("=?*+@!"sv, word.text.back()) &&
                !(word.text == "!" && command_.words.empty())) {
                word.text += take_letter();
                read_bracketed(word.text, '(', ')');
            } else if (ends_word(rest_.front())) {
                break;
            } else if (read_piece(word.text)) {
                word.quoted = true;
            }
        }
        return word;
    }

    // One letter, quotation or expansion. True if it was quoted.
    bool read_piece(std::string& text) {
        if (!contains(R"(\'"$`)"sv, rest_.front())) {
            text += take_letter();
            return false;
        }
        if (take("\\\n")) return false;
        if (take("\\")) {
            text += take_letter();
        } else if (take("'")) {
            text += take_until('\'');
            close("'");
        } else if (take("$'")) {
            while (!rest_.empty() && rest_.front() != '\'') {
                text += take("\\") ? take_escape() : take_letter();
            }
            close("'");
        } else if (take("\"") || take("$\"")) {
            while (!rest_.empty() && rest_.front() != '"') read_expanding(text);
            close("\"");
        } else {
            read_expanding(text);
            return false;
        }
        return true;
    }

    // One letter or expansion, as between double quotes.
    void read_expanding(std::string& text) {
        if (take("\\\n")) return;
        if (take("\\")) {
            text += !rest_.empty() && contains(R"($`"\)"sv, rest_.front()) ? take_letter() : '\\';
        } else if (take("$((")) {
            read_bracketed(text += "$((", '(', ')');
            close(")");
        } else if (take("$(")) {
            read_substitution(text);
        } else if (take("${")) {
            read_bracketed(text += "${", '\0', '}');
        } else if (take("`")) {
            read_backticks(text);
        } else {
            text += take_letter();
        }
    }

    // What follows a backslash in $'…'.
    char take_escape() {
        const bool is_unicode = rest_.starts_with('u') || rest_.starts_with('U');
        const size_t most_digits = rest_.starts_with('U')   ? 8
                                   : is_unicode             ? 4
                                   : rest_.starts_with('x') ? 2
                                                            : 3;
        const bool is_hex = most_digits != 3;
        const std::string_view digits = rest_.substr(is_hex ? 1 : 0, most_digits);
        uint32_t code = 0;
        const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), code, is_hex ? 16 : 8);
        if (failure == std::errc()) {
            rest_.remove_prefix(static_cast<size_t>(end - rest_.begin()));
            return is_unicode && code > 0x7f ? '?' : static_cast<char>(code);
        }
        const char letter = take_letter();
        const size_t named = "abefnrtv"sv.find(letter);
        return named == std::string_view::npos ? letter : "\a\b\x1b\f\n\r\t\v"[named];
    }

    // Text that is no command, though it may hold substitutions, up to its closing bracket.
    void read_bracketed(std::string& text, char opener, char closer) {
        if (++command_.depth > deepest) give_up();
        size_t open = 1;
        while (open > 0 && !rest_.empty()) {
            if (opener != '\0' && rest_.front() == opener) ++open;
            if (rest_.front() == closer) --open;
            if (opener != '\0' && rest_.front() == '#' && !text.empty() && contains(" \t\n"sv, text.back())) {
                take_until('\n');
            } else {
                read_piece(text);
            }
        }
        if (open > 0) well_formed_ = false;
        --command_.depth;
    }

    void read_substitution(std::string& text) {
        Reader inner(rest_, command_.depth + 1, *sink_);
        inner.read_list();
        rest_ = inner.rest_;
        well_formed_ = well_formed_ && inner.well_formed_ && inner.met_closer_;
        text += "$()";
    }

    void read_backticks(std::string& text) {
        std::string script;
        while (!rest_.empty() && rest_.front() != '`') {
            if (take("\\") && !rest_.empty() && !contains(R"($`\)"sv, rest_.front())) script += '\\';
            script += take_letter();
        }
        close("`");
        if (!read_script(script, command_.depth + 1, *sink_)) well_formed_ = false;
        text += "$()";
    }

    std::string_view rest_;
    const CommandSink* sink_;
    Command command_;
    std::vector<HereDocument> here_documents_;  // whose bodies start on the next line
    Mode mode_ = Mode::commands;
    size_t open_parentheses_ = 0;
    bool awaits_body_ = false;
    bool met_closer_ = false;
    bool well_formed_ = true;
};

}  // namespace

bool read_script(std::string_view text, size_t depth, const CommandSink& sink) {
    return Reader(text, depth, sink).read_all();
}

bool is_assignment(std::string_view word) {
    const auto* end = std::ranges::find_if_not(word, [](char letter) {
        return letter == '_' || is_digit(letter) || (letter >= 'a' && letter <= 'z') ||
               (letter >= 'A' && letter <= 'Z');
    });
    if (end == word.begin() || is_digit(word.front())) return false;
    const std::string_view rest(end, word.end());
    return rest.starts_with('=') || rest.starts_with("+=") ||
           (rest.starts_with('[') && rest.find("]=") != std::string_view::npos);
}

}  // namespace cordon::shell
