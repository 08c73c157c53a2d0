#include "proto/rules/git/address.hpp"

#include <array>
#include <cctype>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

struct Scheme {
    std::string_view name, port;
    std::string_view login_signs;  // what a login may hold beside letters and digits
};

constexpr Scheme ssh{"ssh", "22", "._+-"};
constexpr std::array<Scheme, 6> schemes{{
    {"https", "443", "._+-~:%="},
    {"http", "80", "._+-~:%="},
    ssh,
    {"git+ssh", ssh.port, ssh.login_signs},
    {"ssh+git", ssh.port, ssh.login_signs},
    {"git", "9418", {}},
}};

// A leading dash could be taken for an option of ssh's.
bool is_word(std::string_view text, std::string_view signs) {
    return !text.empty() && !text.starts_with('-') && std::ranges::all_of(text, [&](char letter) {
        return std::isalnum(static_cast<unsigned char>(letter)) != 0 || contains(signs, letter);
    });
}

// [LOGIN@]HOST[:PORT]
std::optional<GitAddress> parse_authority(std::string_view text, const Scheme& scheme) {
    if (const size_t at = text.find('@'); at != std::string_view::npos) {
        if (scheme.login_signs.empty() || !is_word(text.substr(0, at), scheme.login_signs))
            return std::nullopt;
        text.remove_prefix(at + 1);
    }
    const bool is_bracketed = text.starts_with('[') && contains(text, ']');
    const std::string_view host = text.substr(0, is_bracketed ? text.find(']') + 1 : text.find(':'));
    const std::string port = host == text ? concat(":", scheme.port) : std::string(text.substr(host.size()));
    const bool is_host = is_bracketed ? is_word(host.substr(1, host.size() - 2), ":.") : is_word(host, "._-");
    const bool is_port = port.size() > 1 && port.starts_with(':') &&
                         port.find_first_not_of("0123456789", 1) == std::string::npos;
    return is_host && is_port ? std::optional(GitAddress{concat(host, port), {}}) : std::nullopt;
}

// git decodes all but a web address before it splits it, and looks for a host in brackets even in the path.
bool hides_no_host(std::string_view path) {
    return replace_all(path, "%20", "").find_first_of("%[") == std::string::npos;
}

// Whoever can make a link of x decides where x/.. leads.
std::optional<GitAddress> parse_path(std::string_view text) {
    bool has_descended = text.starts_with('/');
    for (const std::string_view name : split(text, '/')) {
        if (name == ".." && has_descended) return std::nullopt;
        has_descended = has_descended || (name != ".." && name != ".");
    }
    const bool is_plain = !text.empty() && !text.starts_with('-') && !text.starts_with('~');
    return is_plain ? std::optional(GitAddress{{}, std::string(text)}) : std::nullopt;
}

}  // namespace

std::optional<GitAddress> parse_git_address(std::string_view text) {
    if (std::ranges::any_of(text, [](unsigned char letter) { return letter < ' '; })) return std::nullopt;
    if (text.starts_with("file:///") && text.find_first_of("%[") == std::string_view::npos) {
        return parse_path(text.substr(text.find("///") + 2));
    }
    const size_t colon = text.find(':');
    if (colon >= text.find('/')) return parse_path(text);

    std::string_view rest = text.substr(colon + 1);
    if (!rest.starts_with("//")) {
        if (rest.starts_with(':') || rest.find("://") != std::string_view::npos || !hides_no_host(rest)) {
            return std::nullopt;
        }
        return parse_authority(text.substr(0, colon), ssh);
    }
    rest.remove_prefix(2);
    const auto* scheme = std::ranges::find(schemes, text.substr(0, colon), &Scheme::name);
    const std::string_view authority = rest.substr(0, rest.find('/'));
    if (scheme == schemes.end() ||
        (!scheme->name.starts_with("http") && !hides_no_host(rest.substr(authority.size())))) {
        return std::nullopt;
    }
    return parse_authority(authority, *scheme);
}

}  // namespace cordon
