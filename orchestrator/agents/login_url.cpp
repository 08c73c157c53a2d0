#include "orchestrator/agents/login_url.hpp"

#include <charconv>

#include "orchestrator/policy/network/hosts.hpp"

namespace cordon::agents {
namespace {

constexpr size_t longest_url = 2048;

std::string_view authority_in(std::string_view after_scheme) {
    return after_scheme.substr(0, after_scheme.find_first_of("/?#"));
}

std::string without_escapes(std::string_view text) {
    std::string plain;
    for (; !text.empty(); text.remove_prefix(1)) {
        uint8_t byte = 0;
        const std::string_view digits = text.substr(1, 2);
        if (text.front() == '%' && digits.size() == 2 &&
            std::from_chars(digits.begin(), digits.end(), byte, 16).ptr == digits.end()) {
            plain += static_cast<char>(byte);
            text.remove_prefix(2);
        } else {
            plain += text.front();
        }
    }
    return plain;
}

uint16_t callback_port_in(std::string_view url) {
    constexpr std::string_view start = "redirect_uri=http://";
    url = url.substr(0, url.find('#'));
    for (const std::string_view parameter : split(url.substr(url.find('?') + 1), '&')) {
        const std::string plain = without_escapes(parameter);
        if (!plain.starts_with(start)) continue;
        const Result<Target> target =
            Target::parse(authority_in(std::string_view(plain).substr(start.size())));
        if (target && target->host.is_loopback()) return target->port;
    }
    return 0;
}

}  // namespace

Result<LoginUrl> parse_login_url(std::string_view text) {
    constexpr std::string_view scheme = "https://";
    if (!text.starts_with(scheme)) return error("it does not start with ", scheme);
    if (text.size() > longest_url) return error("it has more than ", longest_url, " characters");
    const auto is_plain = [](char letter) {
        return letter > ' ' && letter <= '~' && !contains(std::string_view("\\\"<>`"), letter);
    };
    if (!std::ranges::all_of(text, is_plain)) return error("it has a character that needs a %-escape");
    const std::string_view authority = authority_in(text.substr(scheme.size()));
    const Result<Target> target = Target::parse(authority, 443);
    if (!target || authority.find_first_of("@%") != std::string_view::npos)
        return error("its host is not a plain name");
    return LoginUrl{std::string(text), target->host.text(), callback_port_in(text)};
}

}  // namespace cordon::agents
