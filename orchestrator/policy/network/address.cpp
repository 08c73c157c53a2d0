#include "orchestrator/policy/network/address.hpp"

#include <arpa/inet.h>

#include <charconv>
#include <cstring>

#include "proto/base/text.hpp"

namespace cordon {
namespace {

constexpr size_t v4_offset = 12;
constexpr unsigned v4_prefix_bits = 96;

struct ClassRange {
    std::string_view range;
    AddressClass kind;
};

// The first that holds an address decides.
constexpr std::array<ClassRange, 16> class_ranges{{
    {"127.0.0.0/8", AddressClass::loopback},
    {"::1", AddressClass::loopback},
    {"0.0.0.0/8", AddressClass::unspecified},
    {"::", AddressClass::unspecified},
    {"169.254.169.254", AddressClass::metadata},
    {"100.100.100.200", AddressClass::metadata},     // Alibaba
    {"168.63.129.16", AddressClass::metadata},       // Azure
    {"192.0.0.192", AddressClass::metadata},         // Oracle
    {"fd00:ec2::/32", AddressClass::metadata},       // AWS
    {"fd20:ce::254", AddressClass::metadata},        // Google
    {"fd00:c1::a9fe:a9fe", AddressClass::metadata},  // Oracle
    {"169.254.0.0/16", AddressClass::link_local},
    {"fe80::/10", AddressClass::link_local},
    {"224.0.0.0/4", AddressClass::multicast},
    {"255.255.255.255", AddressClass::multicast},
    {"ff00::/8", AddressClass::multicast},
}};

bool lies_in(std::string_view range, const Address& address) {
    return AddressRange::parse(range).value().holds(address);
}

Address v4_at(const Address& address, size_t offset) {
    std::array<uint8_t, 4> octets{};
    std::memcpy(octets.data(), &address.bytes.at(offset), octets.size());
    return Address::v4(octets);
}

}  // namespace

Address Address::v4(const std::array<uint8_t, 4>& octets) {
    return {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff, octets[0], octets[1], octets[2], octets[3]}};
}

Address Address::loopback_v6() {
    Address address;
    address.bytes.back() = 1;
    return address;
}

std::optional<Address> Address::parse(std::string_view text) {
    // inet_aton would stop at a blank and ignore the rest, and both functions at a NUL.
    if (text.find_first_not_of("0123456789abcdefABCDEFxX.:") != std::string_view::npos) return std::nullopt;
    const std::string terminated(text);
    Address address = v4({});
    in_addr four{};
    if (::inet_aton(terminated.c_str(), &four) != 0) {
        std::memcpy(&address.bytes[v4_offset], &four, sizeof four);
    } else if (::inet_pton(AF_INET6, terminated.c_str(), address.bytes.data()) != 1) {
        return std::nullopt;
    }
    return address;
}

bool Address::is_v4() const {
    return *this == v4_at(*this, v4_offset);
}

std::optional<Address> Address::embedded_v4() const {
    if (lies_in("2002::/16", *this)) return v4_at(*this, 2);
    const bool is_compatible = lies_in("::/96", *this) && !lies_in("::/127", *this);
    if (is_compatible || lies_in("64:ff9b::/96", *this) || lies_in("64:ff9b:1::/48", *this) ||
        lies_in("::ffff:0:0:0/96", *this)) {
        return v4_at(*this, v4_offset);
    }
    return std::nullopt;
}

std::string Address::text() const {
    std::array<char, INET6_ADDRSTRLEN> buffer{};
    ::inet_ntop(is_v4() ? AF_INET : AF_INET6, &bytes.at(is_v4() ? v4_offset : 0), buffer.data(),
                buffer.size());
    return buffer.data();
}

std::optional<AddressRange> AddressRange::parse(std::string_view text) {
    const size_t slash = text.find('/');
    const std::string_view start = text.substr(0, slash);
    const std::optional<Address> first = Address::parse(start);
    if (!first) return std::nullopt;
    if (slash == std::string_view::npos) return AddressRange{*first};

    const std::string_view mask = text.substr(slash + 1);
    unsigned bits = 0;
    const auto [end, failure] = std::from_chars(mask.begin(), mask.end(), bits);
    const bool is_dotted = !contains(start, ':');
    // inet_aton reads the 10 of 10/8 as 0.0.0.10, which nobody means.
    if (failure != std::errc() || end != mask.end() || bits > (is_dotted ? 32U : 128U) ||
        (is_dotted && std::ranges::count(start, '.') != 3)) {
        return std::nullopt;
    }
    if (is_dotted) bits += v4_prefix_bits;
    if (first->is_v4() && bits < v4_prefix_bits) return std::nullopt;
    return AddressRange{*first, bits};
}

bool AddressRange::holds(const Address& address) const {
    const size_t whole = bits / 8;
    if (first.is_v4() != address.is_v4() ||
        std::memcmp(first.bytes.data(), address.bytes.data(), whole) != 0) {
        return false;
    }
    return bits % 8 == 0 || (first.bytes.at(whole) ^ address.bytes.at(whole)) >> (8 - bits % 8) == 0;
}

std::string AddressRange::text() const {
    return bits == 128 ? first.text()
                       : concat(first.text(), "/", first.is_v4() ? bits - v4_prefix_bits : bits);
}

AddressClass classify(const Address& address) {
    const Address judged = address.embedded_v4().value_or(address);
    const auto* found = std::ranges::find_if(
        class_ranges, [&](const ClassRange& each) { return lies_in(each.range, judged); });
    return found == class_ranges.end() ? AddressClass::ordinary : found->kind;
}

}  // namespace cordon
