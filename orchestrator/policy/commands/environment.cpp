#include "orchestrator/policy/commands/environment.hpp"

#include <cctype>
#include <charconv>

#include "orchestrator/policy/commands/secret_names.hpp"
#include "proto/rules/glob.hpp"

namespace cordon {
namespace {

bool has_url_login(std::string_view value) {
    for (size_t at = 0; (at = value.find("://", at)) != std::string_view::npos;) {
        const bool is_ssh = value.substr(0, at).ends_with("ssh");
        at += 3;
        const std::string_view authority = value.substr(at, value.find_first_of("/ ", at) - at);
        const size_t login_end = authority.rfind('@');
        if (login_end == std::string_view::npos) continue;
        // A bare name that long is a token.
        constexpr size_t longest_user_name = 15;
        if (contains(authority.substr(0, login_end), ':') || (!is_ssh && login_end > longest_user_name)) {
            return true;
        }
    }
    return false;
}

// Otherwise it says where the secret is, that there is none, or whether to use one. `value` runs on to the
// end.
bool is_spelt_out(std::string_view name, std::string_view value) {
    const std::string word = ascii_lower(value.substr(0, value.find_first_of(" \"'&;,}")));
    if (word.empty()) return false;
    if (ascii_lower(name) == "password") return true;
    const bool is_count = word.size() <= 4 && word.find_first_not_of("0123456789") == std::string::npos;
    return !is_count && word.find_first_of("$/~=`") != 0 &&
           !contains(std::array{"on", "off", "true", "false", "yes", "no"}, word);
}

// NAME=VALUE in a URL, a connection string or a list of options; or "NAME": "VALUE".
bool has_secret_parameter(std::string_view text) {
    const auto is_in_name = [](unsigned char letter) {
        return std::isalnum(letter) != 0 || contains(std::string_view("_-."), static_cast<char>(letter));
    };
    for (size_t sign = 0; (sign = text.find_first_of("=:", sign)) != std::string_view::npos; ++sign) {
        std::string_view before = text.substr(0, sign);
        if (text[sign] == ':' && !before.ends_with('"')) continue;
        before = before.substr(0, before.find_last_not_of("\" ") + 1);
        const std::string_view name(
            std::ranges::find_if_not(before.rbegin(), before.rend(), is_in_name).base(), before.end());
        const std::string_view value =
            text.substr(std::min(text.find_first_not_of("\"' ", sign + 1), text.size()));
        const bool is_parameter = before.size() > name.size() &&
                                  contains(std::string_view("?&"), before[before.size() - name.size() - 1]);
        const bool is_secret = is_parameter ? is_secret_parameter(name) : is_secret_option(name);
        if (is_secret && is_spelt_out(name, value)) return true;
    }
    return false;
}

// As Go's MySQL driver and Oracle's take it: USER:PASSWORD@tcp(HOST), jdbc:oracle:thin:USER/PASSWORD@HOST.
bool has_database_login(std::string_view value) {
    const size_t at = std::min(value.find("@tcp("), value.find("@unix("));
    return (at != std::string_view::npos && contains(value.substr(0, at), ':')) ||
           (value.starts_with("jdbc:oracle:") && value.find('/') < value.find('@') && contains(value, '@'));
}

// Few names hold a pattern's first plain text, which is far quicker to look for than a match.
bool may_match(std::string_view pattern, std::string_view name) {
    while (pattern.starts_with('*')) pattern.remove_prefix(1);
    const auto is_special = [](char letter) {
        return letter == '*' || letter == '?' || letter == '[' || letter == '\\';
    };
    const std::string_view plain(pattern.begin(), std::ranges::find_if(pattern, is_special));
    return name.find(plain) != std::string_view::npos;
}

bool matches_any(const std::vector<std::string>& patterns, std::string_view name) {
    return std::ranges::any_of(patterns, [&](const std::string& pattern) {
        return may_match(pattern, name) && name_matches(pattern, name);
    });
}

// Proxy variables may leave out the scheme.
bool is_proxy_login(std::string_view lower_name, std::string_view value) {
    return lower_name.ends_with("_proxy") && contains(value, '@');
}

}  // namespace

bool looks_like_a_secret(std::string_view value) {
    constexpr std::array<std::string_view, 16> token_prefixes{
        "ghp_",  "gho_",  "ghs_", "ghu_", "github_pat_", "glpat-", "sk-",   "sk_live_",
        "xoxb-", "xoxp-", "AKIA", "ASIA", "AIza",        "hf_",    "pypi-", "eyJ"};
    constexpr size_t shortest_token = 20;
    const bool is_token =
        value.size() >= shortest_token && value.find_first_of(" /") == std::string_view::npos &&
        std::ranges::any_of(token_prefixes, [&](auto prefix) { return value.starts_with(prefix); });
    return is_token || has_url_login(value) || value.find("PRIVATE KEY-----") != std::string_view::npos ||
           ascii_lower(value).find("authorization:") != std::string::npos;
}

// An exported shell function is code, in which such names are assigned all the time.
bool holds_a_secret(std::string_view name, std::string_view value) {
    return looks_like_a_secret(value) || names_a_password(name) ||
           (!name.starts_with("BASH_FUNC_") && (has_secret_parameter(value) || has_database_login(value)));
}

Environment inherited_environment(const EnvironmentRules& rules, const Environment& callers) {
    std::vector<std::string> withheld;
    std::ranges::transform(rules.withhold, std::back_inserter(withheld), ascii_lower);
    Environment inherited;
    for (const auto& [name, value] : callers) {
        if (contains(rules.withhold, name)) continue;
        if (!contains(rules.inherit, name)) {
            const std::string lower = ascii_lower(name);
            if (!matches_any(rules.inherit, name) || matches_any(withheld, lower)) continue;
            if (rules.withhold_secret_values &&
                (holds_a_secret(name, value) || is_proxy_login(lower, value))) {
                continue;
            }
        }
        inherited.emplace(name, value);
    }
    // git refuses to start if half of a numbered setting is missing.
    for (const auto& [name, value] : callers) {
        if (!inherited.contains("GIT_CONFIG_COUNT")) break;
        if (name.starts_with("GIT_CONFIG_KEY_")) inherited.emplace(name, "cordon.withheld");
        if (name.starts_with("GIT_CONFIG_VALUE_")) inherited.emplace(name, "");
    }
    return inherited;
}

void add_git_setting(Environment& environment, std::string_view key, std::string_view value) {
    std::string& count_text = environment["GIT_CONFIG_COUNT"];
    size_t count = 0;
    std::from_chars(count_text.data(), count_text.data() + count_text.size(), count);
    count_text = concat(count + 1);
    environment[concat("GIT_CONFIG_KEY_", count)] = key;
    environment[concat("GIT_CONFIG_VALUE_", count)] = value;
}

}  // namespace cordon
