// Masks secrets in the messages that a WebSocket server sends (RFC 6455). Pure.
#pragma once

#include <cstdint>

#include "orchestrator/proxy/inspect/masker.hpp"

namespace cordon::proxy {

class WebSocketMasker {
public:
    explicit WebSocketMasker(Masker masker) : masker_(std::move(masker)) {}

    // Takes what it can off the front of `buffer`, and returns frames for the client. A message may be
    // fragmented anew. Throws BadMessage on a frame that cannot be read, such as a compressed one.
    std::string take(std::string& buffer);

private:
    bool take_header(std::string_view& rest, std::string& frames);
    void pass_on(std::string_view payload, std::string& frames);

    Masker masker_;
    uint64_t left_ = 0;  // of the current data frame
    bool ends_message_ = false;
    bool is_in_message_ = false;
    uint8_t opcode_ = 0;  // for the next fragment to be passed on
};

}  // namespace cordon::proxy
