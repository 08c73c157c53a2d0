// SOCKS5 (RFC 1928) as bytes. No I/O.
#pragma once

#include <optional>

#include "orchestrator/proxy/gate/refusal.hpp"

namespace cordon::proxy::socks {

enum class Reply : uint8_t {
    succeeded,
    failure,
    not_allowed,
    network_unreachable,
    host_unreachable,
    refused,
    timed_out,
    unsupported_command,
    unsupported_address,
};

struct Request {
    Reply verdict = Reply::succeeded;  // otherwise it cannot be served
    std::string host;                  // raw bytes, or an address as text
    uint16_t port = 0;
};

// Each takes one whole message off the front of `buffer`, or leaves it alone and returns nothing.
// The greeting's result is whether the client can do without a login.
std::optional<bool> take_greeting(std::string& buffer);
// The same, for whether it can give one (RFC 1929).
std::optional<bool> take_greeting_for_login(std::string& buffer);
// USER:PASSWORD; empty if it is malformed.
std::optional<std::string> take_login(std::string& buffer);
std::optional<Request> take_request(std::string& buffer);

std::string greeting_answer(bool accepted, bool needs_login = false);
std::string login_answer(bool accepted);
std::string answer(Reply reply);
Reply reply_for(Cause cause);

}  // namespace cordon::proxy::socks
