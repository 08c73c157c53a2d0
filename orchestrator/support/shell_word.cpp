#include "orchestrator/support/shell_word.hpp"

#include <cctype>

#include "proto/base/text.hpp"

namespace cordon {

std::string shell_word(std::string_view text) {
    const auto is_plain = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || letter >= 0x80 ||
               contains(std::string_view("/._-+@:,=%"), static_cast<char>(letter));
    };
    if (!text.empty() && std::ranges::all_of(text, is_plain)) return std::string(text);
    return concat("'", replace_all(text, "'", R"('\'')"), "'");
}

}  // namespace cordon
