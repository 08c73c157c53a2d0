#include "orchestrator/proxy/socks/messages.hpp"

#include "orchestrator/policy/network/address.hpp"

namespace cordon::proxy::socks {
namespace {

constexpr char version = 5;
constexpr char no_login = 0;
constexpr char with_login = 2;
constexpr char login_version = 1;
constexpr char connect_command = 1;
enum AddressType : uint8_t { ipv4 = 1, name = 3, ipv6 = 4 };

size_t byte_at(std::string_view bytes, size_t index) {
    return static_cast<uint8_t>(bytes[index]);
}

std::optional<bool> take_offer(std::string& buffer, char method) {
    if (!buffer.empty() && buffer.front() != version) return false;
    if (buffer.size() < 2 || buffer.size() < 2 + byte_at(buffer, 1)) return std::nullopt;
    const bool accepted = contains(std::string_view(buffer).substr(2, byte_at(buffer, 1)), method);
    buffer.erase(0, 2 + byte_at(buffer, 1));
    return accepted;
}

}  // namespace

std::optional<bool> take_greeting(std::string& buffer) {
    return take_offer(buffer, no_login);
}

std::optional<bool> take_greeting_for_login(std::string& buffer) {
    return take_offer(buffer, with_login);
}

std::optional<std::string> take_login(std::string& buffer) {
    if (!buffer.empty() && buffer.front() != login_version) return std::string();
    if (buffer.size() < 2) return std::nullopt;
    const size_t password = 3 + byte_at(buffer, 1);
    if (buffer.size() < password || buffer.size() < password + byte_at(buffer, password - 1))
        return std::nullopt;
    const size_t length = byte_at(buffer, password - 1);
    std::string login = concat(buffer.substr(2, password - 3), ":", buffer.substr(password, length));
    buffer.erase(0, password + length);
    return login;
}

std::optional<Request> take_request(std::string& buffer) {
    if (buffer.size() < 5) return std::nullopt;
    if (buffer[0] != version) return Request{Reply::failure};
    const size_t type = byte_at(buffer, 3);
    if (type != ipv4 && type != name && type != ipv6) return Request{Reply::unsupported_address};
    const size_t start = type == name ? 5 : 4;
    const size_t length = type == name ? byte_at(buffer, 4) : type == ipv4 ? 4 : 16;
    if (buffer.size() < start + length + 2) return std::nullopt;

    Request request{buffer[1] == connect_command ? Reply::succeeded : Reply::unsupported_command,
                    buffer.substr(start, length)};
    if (type != name) {
        Address address = Address::v4({});
        std::ranges::copy_backward(request.host, address.bytes.end());
        request.host = address.text();
    }
    request.port =
        static_cast<uint16_t>(byte_at(buffer, start + length) << 8U | byte_at(buffer, start + length + 1));
    buffer.erase(0, start + length + 2);
    return request;
}

std::string greeting_answer(bool accepted, bool needs_login) {
    return {version, !accepted ? '\xff' : needs_login ? with_login : no_login};
}

std::string login_answer(bool accepted) {
    return {login_version, accepted ? '\0' : '\1'};
}

// The bound address is all zeros: the host's addresses are none of the command's business.
std::string answer(Reply reply) {
    return {version, static_cast<char>(reply), 0, ipv4, 0, 0, 0, 0, 0, 0};
}

Reply reply_for(Cause cause) {
    switch (cause) {
    case Cause::denied: return Reply::not_allowed;
    case Cause::host_unreachable: return Reply::host_unreachable;
    case Cause::network_unreachable: return Reply::network_unreachable;
    case Cause::refused: return Reply::refused;
    case Cause::timed_out: return Reply::timed_out;
    case Cause::other: break;
    }
    return Reply::failure;
}

}  // namespace cordon::proxy::socks
