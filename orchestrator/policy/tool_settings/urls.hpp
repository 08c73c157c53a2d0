// The URLs in a setting's value, which may list several. Pure.
#pragma once

#include <optional>
#include <string>
#include <vector>

namespace cordon::tool_settings {

// Each part is a view of the text.
struct Url {
    std::string_view scheme;  // as written, such as sparse+https
    std::string_view login;   // before the @; empty if there is none
    std::string_view authority;
    std::string_view path;
    // There is no telling where its login ends, as when a password has an unescaped slash.
    bool is_ambiguous = false;
};

std::vector<Url> urls_in(std::string_view text);

// Nothing if what is left may still hold a secret.
std::optional<std::string> without_logins(std::string_view text);

}  // namespace cordon::tool_settings
