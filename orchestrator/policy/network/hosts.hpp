// Hosts, and the patterns that rules match them by.
#pragma once

#include "orchestrator/policy/network/address.hpp"
#include "proto/base/result.hpp"

namespace cordon {

// Valid and canonical by construction, so that what is matched is what is dialled.
class Host {
public:
    Host() = default;
    explicit Host(const Address& address) : text_(address.text()), address_(address) {}

    // Folds case, drops a trailing dot, and converts international names and numeric spellings.
    static Result<Host> parse(std::string_view text);

    const std::string& text() const { return text_; }
    // As in a URL: IPv6 in brackets.
    std::string authority() const;
    const std::optional<Address>& address() const { return address_; }
    // localhost and the names beneath it, which mean loopback without a lookup.
    bool is_localhost() const;
    bool is_loopback() const;

    bool operator==(const Host&) const = default;

private:
    std::string text_;
    std::optional<Address> address_;
};

struct Target {
    Host host;
    uint16_t port = 0;

    // HOST:PORT, or HOST alone if there is a default.
    static Result<Target> parse(std::string_view authority, uint16_t default_port = 0);
    std::string text() const { return concat(host.authority(), ":", port); }

    bool operator==(const Target&) const = default;
};

struct HostPattern {
    enum class Kind : uint8_t { name, subdomains, addresses, any };

    Kind kind = Kind::name;
    std::string name;
    AddressRange range;
    uint16_t port = 0;  // 0 for any

    // NAME, *.NAME, *, an address or a range, each with an optional :PORT.
    static Result<HostPattern> parse(std::string_view text);

    // A name never matches an address, except that localhost, 127.0.0.1 and ::1 are one host.
    bool matches(const Target& target) const;
    bool is_local() const;
    std::string text() const;
};

}  // namespace cordon
