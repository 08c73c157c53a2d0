#include "orchestrator/backends/seatbelt/patterns.hpp"

#include "proto/base/text.hpp"
#include "proto/rules/glob.hpp"

namespace cordon::seatbelt {
namespace {

// Whether the kernel matches bytes or characters, and however an accent is composed.
constexpr std::string_view beyond_ascii = "[^ -~]+";

bool is_letter(char letter) {
    return (letter >= 'a' && letter <= 'z') || (letter >= 'A' && letter <= 'Z');
}

char other_case(char letter) {
    return is_letter(letter) ? static_cast<char>(letter ^ ('a' - 'A')) : letter;
}

std::string in_any_case(char letter) {
    const std::string both = concat("[", letter, other_case(letter), "]");
    // APFS also folds the long s and the Kelvin sign into ASCII.
    if (letter == 's' || letter == 'S') return concat("(", both, "|\u017f)");
    return letter == 'k' || letter == 'K' ? concat("(", both, "|\u212a)") : both;
}

bool is_printable(char letter) {
    return letter >= ' ' && letter <= '~';
}

std::string escaped(char letter) {
    return concat(contains(std::string_view(R"(\.*+?^$()[]{}|)"), letter) ? "\\" : "", letter);
}

// Dialects differ on punctuation between brackets, so that is spelled out.
std::string class_pattern(std::string_view glob) {
    std::string plain;
    std::vector<std::string> choices;
    for (char letter = ' '; letter <= '~'; ++letter) {
        const bool is_held =
            name_matches(glob, concat(letter)) || name_matches(glob, concat(other_case(letter)));
        if (!is_held || letter == '/') continue;
        if (is_letter(letter) || (letter >= '0' && letter <= '9')) {
            plain += letter;
        } else {
            choices.push_back(escaped(letter));
        }
    }
    if (!plain.empty()) choices.push_back(concat("[", plain, "]"));
    if (choices.empty() || glob[1] == '!' || glob[1] == '^' || !std::ranges::all_of(glob, is_printable)) {
        choices.emplace_back(beyond_ascii);
    }
    // As it stands too, as in app/[id].
    std::string& as_written = choices.emplace_back();
    for (const char letter : glob) as_written += is_letter(letter) ? in_any_case(letter) : escaped(letter);
    return concat("(", join(choices, "|"), ")");
}

// 0 unless `glob` starts with a whole class.
size_t class_length(std::string_view glob) {
    if (!glob.starts_with('[')) return 0;
    const size_t end = glob.find(']', glob.starts_with("[!") || glob.starts_with("[^") ? 3 : 2);
    return end == std::string_view::npos ? 0 : end + 1;
}

}  // namespace

std::string starting_at(std::string_view path) {
    std::string pattern = "^";
    for (const char letter : path == "/" ? "" : path) pattern += escaped(letter);
    return pattern;
}

std::string name_pattern(std::string_view glob) {
    std::string pattern;
    for (; !glob.empty(); glob.remove_prefix(1)) {
        if (const size_t length = class_length(glob)) {
            pattern += class_pattern(glob.substr(0, length));
            glob.remove_prefix(length - 1);
        } else if (glob.front() == '*') {
            if (!glob.starts_with("**")) pattern += "[^/]*";
        } else if (glob.front() == '?') {
            pattern += concat("([^/]|", beyond_ascii, ")");
        } else {
            if (glob.front() == '\\' && glob.size() > 1) glob.remove_prefix(1);
            const char letter = glob.front();
            pattern += is_letter(letter) ? in_any_case(letter) : escaped(letter);
        }
    }
    return pattern;
}

}  // namespace cordon::seatbelt
