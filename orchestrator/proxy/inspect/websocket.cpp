#include "orchestrator/proxy/inspect/websocket.hpp"

#include "orchestrator/proxy/http/parser.hpp"

namespace cordon::proxy {
namespace {

constexpr unsigned final_bit = 0x80;
constexpr unsigned extension_bits = 0x70;
constexpr unsigned control_bit = 0x08;
constexpr unsigned opcode_bits = 0x0f;
constexpr unsigned masked_bit = 0x80;
constexpr unsigned longest_short = 125;

std::string frame(unsigned first_byte, std::string_view payload) {
    std::string bytes(1, static_cast<char>(first_byte));
    const uint64_t size = payload.size();
    const unsigned size_bytes = size <= longest_short ? 0 : size <= UINT16_MAX ? 2 : 8;
    bytes += static_cast<char>(size_bytes == 0 ? size : size_bytes == 2 ? 126 : 127);
    for (unsigned left = size_bytes; left > 0; --left) bytes += static_cast<char>(size >> (8 * (left - 1)));
    return bytes.append(payload);
}

[[noreturn]] void refuse() {
    throw http::BadMessage(502, "a WebSocket frame cannot be searched for secrets");
}

}  // namespace

std::string WebSocketMasker::take(std::string& buffer) {
    std::string frames;
    std::string_view rest = buffer;
    while (!rest.empty()) {
        if (left_ == 0) {
            if (!take_header(rest, frames)) break;
            continue;
        }
        const std::string_view payload = rest.substr(0, std::min<uint64_t>(left_, rest.size()));
        rest.remove_prefix(payload.size());
        left_ -= payload.size();
        pass_on(payload, frames);
    }
    buffer.erase(0, buffer.size() - rest.size());
    return frames;
}

// With all of a control frame. False if more must come first.
bool WebSocketMasker::take_header(std::string_view& rest, std::string& frames) {
    if (rest.size() < 2) return false;
    const unsigned first = static_cast<uint8_t>(rest[0]);
    uint64_t size = static_cast<uint8_t>(rest[1]);
    if ((first & extension_bits) != 0 || (size & masked_bit) != 0) refuse();
    if ((first & control_bit) != 0) {
        if (size > longest_short || (first & final_bit) == 0) refuse();
        if (rest.size() < 2 + size) return false;
        frames += frame(first, masker_.whole(std::string(rest.substr(2, size))));
        rest.remove_prefix(2 + size);
        return true;
    }
    const size_t size_bytes = size <= longest_short ? 0 : size == 126 ? 2 : 8;
    if (rest.size() < 2 + size_bytes) return false;
    if (size_bytes > 0) size = 0;
    for (const char byte : rest.substr(2, size_bytes)) size = size << 8U | static_cast<uint8_t>(byte);
    rest.remove_prefix(2 + size_bytes);

    const auto opcode = static_cast<uint8_t>(first & opcode_bits);
    if ((opcode == 0) != is_in_message_) refuse();
    if (opcode != 0) opcode_ = opcode;
    left_ = size;
    ends_message_ = (first & final_bit) != 0;
    is_in_message_ = !ends_message_;
    if (size == 0) pass_on({}, frames);
    return true;
}

void WebSocketMasker::pass_on(std::string_view payload, std::string& frames) {
    const bool is_last = left_ == 0 && ends_message_;
    std::string shown = masker_.feed(payload);
    if (is_last) shown += masker_.finish();
    if (is_last || !shown.empty())
        frames += frame(std::exchange(opcode_, 0) | (is_last ? final_bit : 0), shown);
}

}  // namespace cordon::proxy
