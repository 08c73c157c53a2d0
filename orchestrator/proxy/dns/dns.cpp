#include "orchestrator/proxy/dns/dns.hpp"

#include "proto/wire/broker_policy.hpp"

namespace cordon::proxy::dns {
namespace {

using namespace std::string_view_literals;

constexpr size_t header_size = 12;
constexpr size_t longest_label = 63;
constexpr size_t longest_name = 255;
constexpr size_t most_names = 16384;
// 198.18.1.0 is the first, clear of the sandbox's own.
constexpr size_t first_number = 256;

Address numbered(size_t index) {
    const size_t number = first_number + index;
    return Address::v4({sandbox_address[0], sandbox_address[1], static_cast<uint8_t>(number >> 8U),
                        static_cast<uint8_t>(number)});
}

}  // namespace

std::optional<Question> parse_query(std::string_view packet) {
    if (packet.size() < header_size || (static_cast<uint8_t>(packet[2]) & 0xf8U) != 0 ||
        packet.substr(4, 2) != "\0\1"sv) {
        return std::nullopt;
    }
    Question question;
    size_t at = header_size;
    while (at < packet.size() && packet[at] != '\0') {
        const size_t length = static_cast<uint8_t>(packet[at]);
        if (length > longest_label || at + length > header_size + longest_name) return std::nullopt;
        question.name.append(question.name.empty() ? "" : ".").append(packet.substr(at + 1, length));
        at += length + 1;
    }
    // The name's end, its type and its class.
    question.length = at + 5;
    if (question.length > packet.size()) return std::nullopt;
    question.wants_ipv4 = packet.substr(at + 1, 4) == "\0\1\0\1"sv;
    return question;
}

std::string answer(std::string_view query, const Question& question, Outcome outcome,
                   const std::optional<Address>& address) {
    const bool has_record = address && question.wants_ipv4;
    // A response, with authority and recursion.
    std::string packet = concat(
        query.substr(0, 2), static_cast<char>(0x84U | (static_cast<uint8_t>(query[2]) & 1U)),
        static_cast<char>(0x80U | static_cast<uint8_t>(outcome)), "\0\1\0"sv, static_cast<char>(has_record),
        "\0\0\0\0"sv, query.substr(header_size, question.length - header_size));
    if (!has_record) return packet;
    // The name in the question, type A, class IN, a minute, four bytes.
    packet += "\xc0\x0c\0\1\0\1\0\0\0\x3c\0\4"sv;
    packet.append(address->bytes.end() - 4, address->bytes.end());
    return packet;
}

std::optional<std::string_view> framed_message(std::string_view stream) {
    if (stream.size() < 2) return std::nullopt;
    const size_t length = size_t{static_cast<uint8_t>(stream[0])} << 8U | static_cast<uint8_t>(stream[1]);
    return stream.size() - 2 >= length ? std::optional(stream.substr(2, length)) : std::nullopt;
}

std::string framed(std::string_view message) {
    return concat(static_cast<char>(message.size() >> 8U), static_cast<char>(message.size()), message);
}

std::optional<Address> StandIns::address_for(const Host& name) {
    if (const auto known = numbers_.find(name.text()); known != numbers_.end()) {
        return numbered(known->second);
    }
    if (names_.size() >= most_names) return std::nullopt;
    numbers_[name.text()] = names_.size();
    names_.push_back(name);
    return numbered(names_.size() - 1);
}

Host StandIns::host_at(const Address& address) const {
    const size_t index = (size_t{address.bytes[14]} << 8U | address.bytes[15]) - first_number;
    return index < names_.size() && numbered(index) == address ? names_[index] : Host(address);
}

}  // namespace cordon::proxy::dns
