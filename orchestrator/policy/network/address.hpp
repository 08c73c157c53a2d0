// IP addresses, ranges of them, and the kinds that a name must not lead to.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace cordon {

// IPv4 is held in its IPv6-mapped form, so both spellings of one address are equal.
struct Address {
    std::array<uint8_t, 16> bytes{};

    static Address v4(const std::array<uint8_t, 4>& octets);
    // Any spelling that inet_aton takes, or IPv6 without brackets or zone.
    static std::optional<Address> parse(std::string_view text);
    static Address loopback_v4() { return v4({127, 0, 0, 1}); }
    static Address loopback_v6();

    bool is_v4() const;
    // The IPv4 address that a NAT64, 6to4 or IPv4-compatible address leads to.
    std::optional<Address> embedded_v4() const;
    std::string text() const;

    bool operator==(const Address&) const = default;
};

struct AddressRange {
    Address first;
    unsigned bits = 128;  // counted in the mapped form

    // An address, or ADDRESS/BITS.
    static std::optional<AddressRange> parse(std::string_view text);

    // An IPv6 range holds no IPv4 address.
    bool holds(const Address& address) const;
    std::string text() const;
};

enum class AddressClass : uint8_t { ordinary, loopback, unspecified, metadata, link_local, multicast };

// Private ranges are ordinary: company mirrors live there.
AddressClass classify(const Address& address);

}  // namespace cordon
