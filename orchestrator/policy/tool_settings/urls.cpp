#include "orchestrator/policy/tool_settings/urls.hpp"

#include "orchestrator/policy/commands/environment.hpp"

namespace cordon::tool_settings {
namespace {

constexpr std::string_view scheme_end = "://";
constexpr std::string_view url_ends = " \t\n,|?#\"'";
constexpr size_t npos = std::string_view::npos;

// A path may name an npm scope, as in /@acme.
bool has_stray_at_sign(std::string_view text) {
    return contains(replace_all(text, "/@", ""), '@');
}

// What follows the colon may be the start of a password.
bool has_odd_port(std::string_view authority) {
    const size_t colon = authority.rfind(':');
    return colon != npos && !authority.ends_with(']') && !authority.ends_with('}') &&
           authority.find_first_not_of("0123456789", colon + 1) != npos;
}

// `rest` runs from the end of the scheme to that of the next URL's.
Url read_url(std::string_view scheme, std::string_view rest) {
    Url url{scheme};
    if (const size_t at = rest.substr(0, rest.find_first_of("/ \t\n")).rfind('@'); at != npos) {
        url.login = rest.substr(0, at);
        rest.remove_prefix(at + 1);
    }
    const std::string_view address = rest.substr(0, rest.find_first_of(url_ends));
    url.authority = address.substr(0, address.find('/'));
    url.path = address.substr(url.authority.size());
    url.is_ambiguous =
        has_stray_at_sign(rest) || has_odd_port(url.authority) || url.login.find_first_of("?#") != npos;
    return url;
}

bool has_token_in_path(const Url& url) {
    return std::ranges::any_of(split(url.path, '/'), [](std::string_view name) {
        // A repository may well be called pypi-remote-for-everyone.
        return looks_like_a_secret(name) && ascii_lower(name) != name;
    });
}

}  // namespace

std::vector<Url> urls_in(std::string_view text) {
    constexpr std::string_view scheme_letters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+";
    std::vector<Url> urls;
    for (size_t at = text.find(scheme_end); at != npos;) {
        const std::string_view before = text.substr(0, at);
        const size_t start = at + scheme_end.size();
        at = text.find(scheme_end, start);
        urls.push_back(read_url(before.substr(before.find_last_not_of(scheme_letters) + 1),
                                text.substr(start, at == npos ? npos : at - start)));
    }
    return urls;
}

std::optional<std::string> without_logins(std::string_view text) {
    std::string kept;
    const char* done = text.begin();
    for (const Url& url : urls_in(text)) {
        if (url.is_ambiguous || has_token_in_path(url)) return std::nullopt;
        // ssh needs its user's name, and takes no token for one.
        if (url.login.empty() || (url.scheme.ends_with("ssh") && !contains(url.login, ':'))) continue;
        kept.append(done, url.login.begin());
        done = url.authority.begin();
    }
    kept.append(done, text.end());
    return holds_a_secret("", kept) ? std::nullopt : std::optional(kept);
}

}  // namespace cordon::tool_settings
