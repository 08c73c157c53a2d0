#include "orchestrator/policy/commands/secret_names.hpp"

#include <array>
#include <cctype>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

using namespace std::string_view_literals;

// API_KEY, --api-key and apiKey2 all have the same two.
std::vector<std::string> words_of(std::string_view name) {
    std::vector<std::string> words;
    const auto letter = [&](size_t at) { return static_cast<unsigned char>(name[at]); };
    size_t start = 0;
    for (size_t at = 0; at <= name.size(); ++at) {
        const bool is_letter = at < name.size() && std::isalpha(letter(at)) != 0;
        const bool is_hump =
            is_letter && at > 0 && std::isupper(letter(at)) != 0 && std::islower(letter(at - 1)) != 0;
        if (is_letter && !is_hump) continue;
        if (at > start) words.push_back(ascii_lower(name.substr(start, at - start)));
        start = is_letter ? at : at + 1;
    }
    return words;
}

bool is_word_for_password(std::string_view word) {
    static constexpr std::array endings{"pass"sv,     "pw"sv,       "pwd"sv,        "passwd"sv,
                                        "password"sv, "passcode"sv, "passphrase"sv, "psk"sv};
    // SSH_ASKPASS names a program.
    static constexpr std::array ordinary{"askpass"sv,  "bypass"sv,   "compass"sv,    "multipass"sv,
                                         "overpass"sv, "subpass"sv,  "renderpass"sv, "lowpass"sv,
                                         "highpass"sv, "bandpass"sv, "oldpwd"sv};
    const auto ends_it = [&](std::string_view ending) { return word.ends_with(ending); };
    return std::ranges::any_of(endings, ends_it) && std::ranges::none_of(ordinary, ends_it);
}

}  // namespace

bool names_a_password(std::string_view name) {
    // DB_PASS_PROD is one, but LLVM_PASS_PLUGIN is not.
    static constexpr std::array qualifiers{"prod"sv, "production"sv, "staging"sv, "stage"sv,
                                           "dev"sv,  "test"sv,       "local"sv,   "admin"sv,
                                           "root"sv, "old"sv,        "new"sv,     "hash"sv};
    std::vector<std::string> words = words_of(name);
    while (words.size() > 1 && contains(qualifiers, words.back())) words.pop_back();
    return !words.empty() && name != "PWD" && is_word_for_password(words.back());
}

bool is_secret_name(std::string_view name) {
    static constexpr std::array telling{"password"sv,    "passwd"sv,    "passphrase"sv, "secret"sv,
                                        "secrets"sv,     "token"sv,     "apikey"sv,     "credential"sv,
                                        "credentials"sv, "cookie"sv,    "bearer"sv,     "authorization"sv,
                                        "webhook"sv,     "accesskey"sv, "privatekey"sv, "secretkey"sv};
    static constexpr std::array telling_if_last{"auth"sv, "pat"sv, "jwt"sv, "dsn"sv};
    // TOKEN_FILE only says where a secret is.
    static constexpr std::array harmless_if_last{"file"sv,  "path"sv, "dir"sv,    "name"sv, "id"sv,
                                                 "stdin"sv, "type"sv, "helper"sv, "jar"sv,  "limit"sv};
    static constexpr std::array harmless_keys{"sort"sv, "primary"sv, "foreign"sv, "public"sv, "cache"sv};

    const std::vector<std::string> words = words_of(name);
    if (words.empty() || words.front() == "no" || contains(harmless_if_last, words.back())) return false;
    if (contains(telling_if_last, words.back()) || names_a_password(name)) return true;
    if (words.size() > 1 && contains(std::array{"key"sv, "keys"sv}, words.back()) &&
        !contains(harmless_keys, words[words.size() - 2])) {
        return true;
    }
    return std::ranges::any_of(words, [](const std::string& word) {
        return std::ranges::any_of(telling, [&](std::string_view end) { return word.ends_with(end); });
    });
}

bool is_secret_option(std::string_view name) {
    static constexpr std::array endings{"secret"sv,    "token"sv,      "apikey"sv,     "accesskey"sv,
                                        "secretkey"sv, "accountkey"sv, "privatekey"sv, "credentials"sv};
    // Java's and the compilers' way to define a name. Their other capitals start options such as -Rpass.
    if (name.starts_with("-D")) name.remove_prefix(2);
    if (name.size() > 1 && name.front() == '-' && std::isupper(static_cast<unsigned char>(name[1])) != 0)
        return false;
    const std::string letters = join(words_of(name), "");
    return name == "PWD" || names_a_password(name) ||
           std::ranges::any_of(endings, [&](std::string_view ending) { return letters.ends_with(ending); });
}

bool is_secret_parameter(std::string_view name) {
    const std::string lower = ascii_lower(name);
    return contains(std::array{"key"sv, "sig"sv, "pwd"sv}, lower) || lower.ends_with("signature") ||
           is_secret_name(name);
}

}  // namespace cordon
