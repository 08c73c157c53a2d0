#include "orchestrator/policy/commands/shell/plain_words.hpp"

#include "proto/base/text.hpp"

namespace cordon::shell {
namespace {

using namespace std::string_view_literals;

bool is_plain(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= '0' && letter <= '9') || contains("-_./:,+@%="sv, letter) ||
           static_cast<unsigned char>(letter) >= 0x80;
}

// Moves `at` from the opening quote to the closing one.
bool read_quoted(std::string_view text, size_t& at, std::string& word) {
    const char closer = text[at];
    for (++at; at < text.size() && text[at] != closer; ++at) {
        if (closer == '"' && (text[at] == '$' || text[at] == '`')) return false;
        if (closer == '"' && text[at] == '\\' && at + 1 < text.size()) {
            if (text[at + 1] == '\n') return false;
            if (contains(R"($`"\)"sv, text[at + 1])) ++at;
        }
        word += text[at];
    }
    return at < text.size();
}

// Moves `at` past the word.
bool read_word(std::string_view text, size_t& at, std::string& word) {
    if (text[at] == '=') return false;  // zsh expands =NAME
    for (; at < text.size() && text[at] != ' ' && text[at] != '\t'; ++at) {
        if (text[at] == '\'' || text[at] == '"') {
            if (!read_quoted(text, at, word)) return false;
        } else if (text[at] == '\\' && at + 1 < text.size() && text[at + 1] != '\n') {
            word += text[++at];
        } else if (is_plain(text[at])) {
            word += text[at];
        } else {
            return false;
        }
    }
    return true;
}

}  // namespace

std::optional<std::vector<std::string>> plain_words(std::string_view text) {
    if (contains(text, '\0')) return std::nullopt;
    while (text.ends_with('\n')) text.remove_suffix(1);
    std::vector<std::string> words;
    for (size_t at = 0; text.find_first_not_of(" \t\n", at) != std::string_view::npos;) {
        at = text.find_first_not_of(words.empty() ? " \t\n" : " \t", at);
        if (!read_word(text, at, words.emplace_back())) return std::nullopt;
    }
    if (words.empty() || words.front().empty() || contains(words.front(), '=')) return std::nullopt;
    return words;
}

}  // namespace cordon::shell
