#include "orchestrator/policy/network/hosts.hpp"

#include <idn2.h>

#include <charconv>
#include <memory>

namespace cordon {
namespace {

constexpr size_t longest_name = 253;
constexpr size_t longest_label = 63;

Result<std::string> to_ascii(std::string_view text) {
    const auto is_control = [](unsigned char letter) { return letter <= ' ' || letter == 0x7f; };
    if (std::ranges::any_of(text, is_control)) return error("it holds a blank or a control character");
    if (std::ranges::all_of(text, [](unsigned char letter) { return letter < 0x80; })) {
        return ascii_lower(text);
    }
    if (text.size() > 4 * longest_name || !is_utf8(text)) return error("it is not UTF-8, or too long");

    char* converted = nullptr;
    const int code =
        ::idn2_to_ascii_8z(std::string(text).c_str(), &converted, IDN2_NFC_INPUT | IDN2_NONTRANSITIONAL);
    const std::unique_ptr<char, void (*)(void*)> owner(converted, ::idn2_free);
    if (code != IDN2_OK) return error("it is not a valid international name");
    return ascii_lower(converted);
}

Status check_name(std::string_view name) {
    if (name.empty() || name.size() > longest_name) return error("it is empty or too long");
    if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-_.") != std::string_view::npos) {
        return error("it holds a character that no name can");
    }
    const std::vector<std::string_view> labels = split(name, '.');
    if (labels.size() != static_cast<size_t>(std::ranges::count(name, '.')) + 1 ||
        std::ranges::any_of(labels, [](std::string_view label) { return label.size() > longest_label; })) {
        return error("a part of it is empty or too long");
    }
    // Some other parser would find an address in it.
    const std::string_view last = labels.back();
    const bool is_hex =
        last.starts_with("0x") && last.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
    if (is_hex || last.find_first_not_of("0123456789") == std::string_view::npos) {
        return error("it is not a valid address");
    }
    return {};
}

// Takes `:PORT` off the end. Bare IPv6 has none.
Result<uint16_t> take_port(std::string_view& text) {
    const size_t colon = text.rfind(':');
    const bool is_bracketed = text.starts_with('[');
    if (colon == std::string_view::npos ||
        (is_bracketed ? colon < text.find(']') : colon != text.find(':'))) {
        return uint16_t{0};
    }
    const std::string_view digits = text.substr(colon + 1);
    uint16_t port = 0;
    const auto [end, failure] = std::from_chars(digits.begin(), digits.end(), port);
    if (failure != std::errc() || end != digits.end() || port == 0) {
        return error("its port is not from 1 to 65535");
    }
    text = text.substr(0, colon);
    return port;
}

bool is_this_host(const Host& host) {
    return host.text() == "localhost" || host.address() == Address::loopback_v4() ||
           host.address() == Address::loopback_v6();
}

}  // namespace

Result<Host> Host::parse(std::string_view text) {
    if (text.starts_with('[') && text.ends_with(']') && contains(text, ':')) {
        text = text.substr(1, text.size() - 2);
    }
    if (contains(text, ':')) {
        if (const std::optional<Address> address = Address::parse(text)) return Host(*address);
        return error(contains(text, '%') ? "it has a zone id" : "it is not a valid address");
    }
    Host host;
    host.text_ = TRY(to_ascii(text));
    if (host.text_.ends_with('.')) host.text_.pop_back();
    if (const std::optional<Address> address = Address::parse(host.text_)) return Host(*address);
    TRY(check_name(host.text_));
    return host;
}

std::string Host::authority() const {
    return address_ && !address_->is_v4() ? concat("[", text_, "]") : text_;
}

bool Host::is_localhost() const {
    return text_ == "localhost" || text_.ends_with(".localhost");
}

bool Host::is_loopback() const {
    return is_localhost() || (address_ && classify(*address_) == AddressClass::loopback);
}

Result<Target> Target::parse(std::string_view authority, uint16_t default_port) {
    if (default_port != 0 && authority.ends_with(':')) authority.remove_suffix(1);
    const uint16_t port = TRY(take_port(authority));
    if (contains(authority, ':') && !authority.starts_with('[')) {
        return error("an IPv6 address needs brackets");
    }
    if (port == 0 && default_port == 0) return error("it has no port");
    return Target{TRY(Host::parse(authority)), port != 0 ? port : default_port};
}

Result<HostPattern> HostPattern::parse(std::string_view text) {
    if (text.find("://") != std::string_view::npos) return error("it is a URL; write the host alone");
    if (text.starts_with('.')) return error("it starts with a dot; write *.NAME for subdomains");
    HostPattern pattern;
    pattern.port = TRY(take_port(text));
    if (text == "*") {
        pattern.kind = Kind::any;
    } else if (contains(text, '/')) {
        std::string bare(text);
        std::erase_if(bare, [](char letter) { return letter == '[' || letter == ']'; });
        const std::optional<AddressRange> range = AddressRange::parse(bare);
        if (!range) return error("it is not a range such as 10.0.0.0/8, and a rule cannot name a path");
        pattern.kind = Kind::addresses;
        pattern.range = *range;
    } else {
        const bool is_wildcard = text.starts_with("*.");
        const Host host = TRY(Host::parse(text.substr(is_wildcard ? 2 : 0)));
        if (is_wildcard && host.address()) return error("a wildcard cannot match addresses; write a range");
        pattern.kind = is_wildcard ? Kind::subdomains : host.address() ? Kind::addresses : Kind::name;
        pattern.name = host.text();
        pattern.range = {host.address().value_or(Address())};
    }
    return pattern;
}

bool HostPattern::is_local() const {
    if (kind == Kind::name) return name == "localhost";
    return kind == Kind::addresses && range.bits == 128 && is_this_host(Host(range.first));
}

bool HostPattern::matches(const Target& target) const {
    if (port != 0 && port != target.port) return false;
    const Host& host = target.host;
    if (is_local()) return is_this_host(host);
    switch (kind) {
    case Kind::name: return !host.address() && host.text() == name;
    case Kind::subdomains: return !host.address() && host.text().ends_with("." + name);
    case Kind::addresses: return host.address() && range.holds(*host.address());
    case Kind::any: return true;
    }
    return false;
}

std::string HostPattern::text() const {
    std::string host = kind == Kind::any ? "*" : kind == Kind::subdomains ? "*." + name : name;
    if (kind == Kind::addresses) {
        host = port != 0 && !range.first.is_v4() ? concat("[", range.text(), "]") : range.text();
    }
    return port == 0 ? host : concat(host, ":", port);
}

}  // namespace cordon
